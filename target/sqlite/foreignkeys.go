package sqlite

import (
	"context"

	"mergeq/table"
	"mergeq/target"
)

// links lists every foreign key. The filter spares a look at tables that can have none.
const links = `links AS MATERIALIZED (
	SELECT t.name COLLATE NOCASE AS child, k."table" COLLATE NOCASE AS parent, k.on_delete NOT IN ('NO ACTION', 'RESTRICT') AS cascades,
		k."from" COLLATE NOCASE AS child_column, k."to" COLLATE NOCASE AS parent_column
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
