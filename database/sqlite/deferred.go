package sqlite

import (
	"context"
	"slices"

	"mergeq/database/backend"
	"mergeq/database/standardsql"

	"mergeq/table"
)

// An effect is what a statement does to a table: it inserts rows, deletes them, or sets some columns.
type effect struct {
	table            *table.Table
	inserts, deletes bool
	sets             []int
}

// watchDeferred runs a statement, and refuses it if it breaks a deferred foreign key.
// SQLite would report that only at the commit, when no write can be blamed.
func (s *session) watchDeferred(ctx context.Context, e effect, statement func() (int64, error)) (int64, error) {
	if err := s.engine.schema.refresh(ctx, s); err != nil {
		return 0, err
	}
	children, err := s.endangered(ctx, e)
	if err != nil {
		return 0, err
	}
	before, err := s.countOrphans(ctx, children)
	if err != nil {
		return 0, err
	}
	count, err := statement()
	if err != nil {
		return 0, s.hideOtherCheck(ctx, e.table, s.refuse(err))
	}
	after, err := s.countOrphans(ctx, children)
	for i := range after {
		if after[i] > before[i] {
			return 0, &backend.Refusal{Fault: backend.ForeignKey, Reason: "FOREIGN KEY constraint failed in " + standardsql.Quote(children[i])}
		}
	}
	return count, err
}

// countOrphans reads each table whole, which is the only way that SQLite offers.
func (s *session) countOrphans(ctx context.Context, children []string) ([]int, error) {
	counts := make([]int, len(children))
	for i, child := range children {
		if err := s.QueryRowContext(ctx, "SELECT count(*) FROM pragma_foreign_key_check(?)", child).Scan(&counts[i]); err != nil {
			return nil, err
		}
	}
	return counts, nil
}

// reachesOut asks whether a table has a trigger, or a foreign key that an effect bears on.
const reachesOut = `WITH ` + links + `, columns AS (SELECT value FROM json_each(?4)), t (name) AS (
		SELECT name FROM sqlite_schema WHERE type = 'table' AND '"' || replace(name, '"', '""') || '"' = ?1
	)
	SELECT EXISTS (SELECT 1 FROM t, sqlite_schema WHERE type = 'trigger' AND tbl_name = t.name COLLATE NOCASE)
		OR EXISTS (SELECT 1 FROM t, links WHERE child = t.name AND (?2 OR child_column IN columns))
		OR EXISTS (SELECT 1 FROM t, links WHERE parent = t.name AND (?3 OR parent_column IN columns))`

// endangered returns the tables whose deferred foreign keys an effect may break.
func (s *session) endangered(ctx context.Context, e effect) ([]string, error) {
	children := s.engine.schema.deferredChildren
	if len(children) == 0 {
		return nil, nil
	}
	columns := []byte("[null")
	for _, f := range e.table.Shape.Fields {
		isSet := func(index int) bool { return e.table.Open[index].Name == f.Name }
		if f.Generated || slices.ContainsFunc(e.sets, isSet) {
			columns = table.AppendString(append(columns, ','), f.Name)
		}
	}
	var reaches bool
	err := s.QueryRowContext(ctx, reachesOut, e.table.Shape.QuotedName, e.inserts, e.deletes, string(columns)+"]").Scan(&reaches)
	if !reaches {
		return nil, err
	}
	return children, nil
}
