package sqlite

import (
	"context"

	"mergeq/database/backend"
	"mergeq/database/standardsql"

	"mergeq/table"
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

func (s *session) Links(ctx context.Context, shape *table.Shape) ([]backend.Link, error) {
	name, err := s.bareName(shape.QuotedName)
	if err != nil {
		return nil, err
	}
	scan := func(row backend.Scanner) (backend.Link, error) {
		var child, parent string
		err := row.Scan(&child, &parent)
		return backend.Link{Child: standardsql.Quote(child), Parent: standardsql.Quote(parent)}, err
	}
	// A foreign key may spell its parent's name in another case.
	return backend.Collect(ctx, s, scan, `WITH `+links+`
		SELECT DISTINCT child, name FROM links, sqlite_schema WHERE type = 'table' AND parent = name AND (child = ?1 OR parent = ?1)`, name)
}
