package sqlite

import (
	"context"

	"mergeq/table"
	"mergeq/target"
)

// links lists every foreign key. The filter spares a look at tables that can have none.
const links = `links AS MATERIALIZED (
	SELECT t.name COLLATE NOCASE AS child, k."table" COLLATE NOCASE AS parent, k.on_delete NOT IN ('NO ACTION', 'RESTRICT') AS cascades
	FROM sqlite_schema t, pragma_foreign_key_list(t.name) k WHERE t.type = 'table' AND t.sql LIKE '%references%'
)`

const selfCascading = `WITH RECURSIVE ` + links + `, reached (name) AS (
		SELECT child FROM links WHERE parent = ?1 AND cascades
		UNION SELECT child FROM links, reached WHERE parent = name AND cascades
	) SELECT EXISTS (SELECT 1 FROM reached WHERE name = ?1)`

func (s *session) Related(ctx context.Context, shape *table.Shape) ([]string, error) {
	name, err := s.bareName(shape.SQL)
	if err != nil {
		return nil, err
	}
	scan := func(scan func(...any) error) (string, error) {
		name, err := target.One[string](scan)
		return table.Quote(name), err
	}
	return target.Collect(ctx, s, scan, `WITH `+links+`
		SELECT DISTINCT name FROM links, sqlite_schema WHERE type = 'table' AND (child = ?1 AND parent = name OR parent = ?1 AND child = name)`, name)
}

// watchDeferred runs a statement, and refuses it if it breaks a deferred foreign key.
// SQLite would report that only at the commit, when no write can be blamed.
func (s *session) watchDeferred(ctx context.Context, statement func() (int64, error)) (int64, error) {
	if s.deferred == nil {
		children, err := s.engine.deferredChildren(ctx, s)
		if err != nil {
			return 0, err
		}
		s.deferred = map[string]int{}
		for _, child := range children {
			if s.deferred[child], err = s.countOrphans(ctx, child); err != nil {
				return 0, err
			}
		}
	}
	count, err := statement()
	if err != nil {
		return 0, classify(err)
	}
	for child, before := range s.deferred {
		if now, err := s.countOrphans(ctx, child); err != nil {
			return 0, err
		} else if now > before {
			return 0, &target.Refusal{Fault: target.ForeignKey, Reason: "FOREIGN KEY constraint failed in " + table.Quote(child)}
		}
	}
	return count, nil
}

func (s *session) countOrphans(ctx context.Context, child string) (count int, err error) {
	err = s.QueryRowContext(ctx, "SELECT count(*) FROM pragma_foreign_key_check(?)", child).Scan(&count)
	return count, err
}

// deferredChildren returns the tables that have a deferred foreign key. The caller is the writer.
func (e *Engine) deferredChildren(ctx context.Context, s *session) ([]string, error) {
	stamp, err := s.Stamp(ctx, nil)
	if err == nil && stamp != e.deferredStamp {
		e.deferredTables, err = target.Collect(ctx, s, target.One[string], "SELECT name FROM sqlite_schema WHERE type = 'table' AND sql LIKE '%initially%deferred%'")
	}
	if err == nil {
		e.deferredStamp = stamp
	}
	return e.deferredTables, err
}
