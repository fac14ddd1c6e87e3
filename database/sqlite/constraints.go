package sqlite

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/mattn/go-sqlite3"

	"mergeq/database/backend"
	"mergeq/database/standardsql"
	"mergeq/table"
)

// The caller needs a broken constraint to fail the statement that broke it, so that it can blame a
// write. SQLite has two ways of not doing that: a deferred foreign key fails only at the commit, and
// a table's own ON CONFLICT clause replaces or ignores rows silently. This file turns both into errors.

// An effect is what a statement does to a table: it inserts rows, deletes them, or sets some columns.
type effect struct {
	table            *table.Table
	inserts, deletes bool
	sets             []int
}

// A changeFunc runs a statement, and counts the changed rows. An INSERT or UPDATE puts the conflict clause after its first word.
type changeFunc func(conflictClause string) (int64, error)

// change runs a statement so that every constraint that it breaks is a *backend.Refusal.
func (s *session) change(ctx context.Context, e effect, run changeFunc) (int64, error) {
	if err := s.refreshSchemaFacts(ctx); err != nil {
		return 0, err
	}
	children, err := s.childrenAtRisk(ctx, e)
	if err != nil {
		return 0, err
	}
	before, err := s.countOrphans(ctx, children)
	if err != nil {
		return 0, err
	}
	count, err := s.abortOnConflict(ctx, e, run)
	if err != nil {
		return 0, s.classifyChange(ctx, e.table, err)
	}
	after, err := s.countOrphans(ctx, children)
	if err != nil {
		return 0, err
	}
	for i, child := range children {
		if after[i] > before[i] {
			reason := "FOREIGN KEY constraint failed in " + standardsql.Quote(child)
			return 0, &backend.Refusal{Fault: backend.ForeignKey, Reason: reason}
		}
	}
	return count, nil
}

// countOrphans counts the rows of each table that break a foreign key.
// It reads the table whole, which is the only way that SQLite offers.
func (s *session) countOrphans(ctx context.Context, children []string) ([]int, error) {
	counts := make([]int, len(children))
	for i, child := range children {
		if err := s.QueryRowContext(ctx, "SELECT count(*) FROM pragma_foreign_key_check(?)", child).Scan(&counts[i]); err != nil {
			return nil, err
		}
	}
	return counts, nil
}

// mayAffectForeignKeys asks whether the table ?1 has a trigger, or a foreign key that an effect bears on.
// The effect inserts if ?2 is set, deletes if ?3 is, and sets the columns in the JSON array ?4.
const mayAffectForeignKeys = `WITH ` + links + `, columns AS (SELECT value FROM json_each(?4)), t (name) AS (
		SELECT name FROM sqlite_schema WHERE type = 'table' AND '"' || replace(name, '"', '""') || '"' = ?1
	)
	SELECT EXISTS (SELECT 1 FROM t, sqlite_schema WHERE type = 'trigger' AND tbl_name = t.name COLLATE NOCASE)
		OR EXISTS (SELECT 1 FROM t, links WHERE child = t.name AND (?2 OR child_column IN columns))
		OR EXISTS (SELECT 1 FROM t, links WHERE parent = t.name AND (?3 OR parent_column IN columns))`

// childrenAtRisk returns the tables whose deferred foreign keys an effect may break.
func (s *session) childrenAtRisk(ctx context.Context, e effect) ([]string, error) {
	children := s.engine.schema.deferredChildren
	if len(children) == 0 {
		return nil, nil
	}
	columns := []byte("[null") // Null matches no column, and lets a comma come before each name.
	for _, f := range e.table.Shape.Fields {
		isSet := func(index int) bool { return e.table.Open[index].Name == f.Name }
		if f.Generated || slices.ContainsFunc(e.sets, isSet) {
			columns = table.AppendString(append(columns, ','), f.Name)
		}
	}
	var reaches bool
	err := s.QueryRowContext(ctx, mayAffectForeignKeys, e.table.Shape.QuotedName, e.inserts, e.deletes, string(columns)+"]").Scan(&reaches)
	if err != nil || !reaches {
		return nil, err
	}
	return children, nil
}

// orAbort overrules a table's own ON CONFLICT clause, which would replace or ignore rows silently.
// SQLite lets it overrule the clauses in the table's triggers too.
const orAbort = "OR ABORT "

// abortOnConflict runs a statement so that a conflict in the table is an error, and its triggers work as they were written.
// Only a table that has both triggers and a clause of its own needs more than one attempt.
func (s *session) abortOnConflict(ctx context.Context, e effect, run changeFunc) (int64, error) {
	name := e.table.Shape.QuotedName
	triggers := s.engine.schema.triggers[name]
	switch {
	case e.deletes:
		return run("") // A DELETE has no such clause.
	case len(triggers) == 0:
		return run(orAbort)
	case !s.engine.schema.resolvesConflicts[name]:
		return run("")
	}
	if _, err := s.ExecContext(ctx, "SAVEPOINT conflicts"); err != nil {
		return 0, err
	}
	count, err := run(orAbort)
	if isConflict(err) {
		count, err = s.retryForTriggers(ctx, triggers, run)
	}
	if err != nil {
		return 0, err // The caller rolls back to an earlier savepoint, which ends this one.
	}
	if _, err := s.ExecContext(ctx, "RELEASE conflicts"); err != nil {
		return 0, err
	}
	return count, nil
}

// retryForTriggers finds out whether a conflict was in the table itself or in a trigger's statement. It drops the triggers,
// runs the statement, and rolls both back. If that trial meets no conflict, the statement is safe to run without OR ABORT.
func (s *session) retryForTriggers(ctx context.Context, triggers []string, run changeFunc) (int64, error) {
	const undo = "ROLLBACK TO conflicts"
	// The trial passes over foreign keys, since a trigger may add the row that one refers to.
	setup := []string{undo, "PRAGMA defer_foreign_keys = ON"}
	for _, name := range triggers {
		setup = append(setup, "DROP TRIGGER "+standardsql.Quote(name))
	}
	_, trialErr := s.ExecContext(ctx, strings.Join(setup, "; "))
	if trialErr == nil {
		_, trialErr = run(orAbort)
	}
	_, undoErr := s.ExecContext(context.WithoutCancel(ctx), "PRAGMA defer_foreign_keys = OFF; "+undo)
	if undoErr != nil {
		return 0, undoErr
	}
	if trialErr != nil {
		return 0, trialErr
	}
	return run("")
}

// isConflict reports whether a conflict clause could have resolved an error.
func isConflict(err error) bool {
	e, ok := errors.AsType[sqlite3.Error](err)
	return ok && e.Code == sqlite3.ErrConstraint && e.ExtendedCode != sqlite3.ErrConstraintTrigger
}

// schemaFacts is what a statement that changes rows needs to know of the whole file's schema.
type schemaFacts struct {
	// version is that of the schema that the rest was read from.
	version string
	// deferredChildren are the tables that have a deferred foreign key.
	deferredChildren []string
	// triggers are the names of each table's triggers, by Shape.QuotedName.
	triggers map[string][]string
	// resolvesConflicts marks the tables that may have an ON CONFLICT clause, by Shape.QuotedName.
	resolvesConflicts map[string]bool
}

// refreshSchemaFacts reads the facts again if the schema has changed. The session must be the one that writes.
func (s *session) refreshSchemaFacts(ctx context.Context) error {
	version, err := s.SchemaVersion(ctx, nil)
	if err != nil || version == s.engine.schema.version {
		return err
	}
	deferred, err := s.tablesDefinedLike(ctx, "%initially%deferred%")
	if err != nil {
		return err
	}
	triggers, err := s.triggersByTable(ctx)
	if err != nil {
		return err
	}
	resolving, err := s.tablesDefinedLike(ctx, "%conflict%")
	if err != nil {
		return err
	}
	facts := schemaFacts{version: version, deferredChildren: deferred, triggers: triggers, resolvesConflicts: map[string]bool{}}
	for _, name := range resolving {
		facts.resolvesConflicts[standardsql.Quote(name)] = true
	}
	s.engine.schema = facts
	return nil
}

// tablesDefinedLike returns the tables whose CREATE TABLE matches a pattern. The words
// may be in a name or a comment, which only costs a check that was not needed.
func (s *session) tablesDefinedLike(ctx context.Context, pattern string) ([]string, error) {
	const query = "SELECT name FROM sqlite_schema WHERE type = 'table' AND sql LIKE ?"
	return backend.Collect(ctx, s, backend.ScanValue[string], query, pattern)
}

func (s *session) triggersByTable(ctx context.Context) (map[string][]string, error) {
	type trigger struct{ name, table string }
	scanTrigger := func(row backend.Scanner) (trigger, error) {
		var t trigger
		err := row.Scan(&t.name, &t.table)
		return t, err
	}
	triggers, err := backend.Collect(ctx, s, scanTrigger, `SELECT g.name, t.name FROM sqlite_schema g
		JOIN sqlite_schema t ON t.type = 'table' AND t.name = g.tbl_name COLLATE NOCASE WHERE g.type = 'trigger'`)
	if err != nil {
		return nil, err
	}
	byTable := map[string][]string{}
	for _, t := range triggers {
		quoted := standardsql.Quote(t.table)
		byTable[quoted] = append(byTable[quoted], t.name)
	}
	return byTable, nil
}
