package sqlite

import (
	"context"

	"mergeq/database/backend"
	"mergeq/database/standardsql"
	"mergeq/table"
)

// links is a common table expression that lists every foreign key. Its filter skips the tables that can have none.
// on_delete and on_update are true if such a change of a parent row deletes or changes its children.
const links = `links AS MATERIALIZED (
	SELECT t.name COLLATE NOCASE AS child, k."table" COLLATE NOCASE AS parent,
		k.on_delete NOT IN ('NO ACTION', 'RESTRICT') AS on_delete, k.on_update NOT IN ('NO ACTION', 'RESTRICT') AS on_update,
		k."from" COLLATE NOCASE AS child_column, k."to" COLLATE NOCASE AS parent_column
	FROM sqlite_schema t, pragma_foreign_key_list(t.name) k WHERE t.type = 'table' AND t.sql LIKE '%references%'
)`

// selfCascading asks whether a delete from the table ?1 can cascade back to it.
const selfCascading = `WITH RECURSIVE ` + links + `, reached (name) AS (
		SELECT child FROM links WHERE parent = ?1 AND on_delete
		UNION SELECT child FROM links, reached WHERE parent = name AND on_delete
	) SELECT EXISTS (SELECT 1 FROM reached WHERE name = ?1)`

// selectLinks takes the parent's name from the schema, since a foreign key may have it in another letter case.
const selectLinks = `WITH ` + links + `
	SELECT DISTINCT child, name FROM links, sqlite_schema WHERE type = 'table' AND parent = name AND (child = ?1 OR parent = ?1)`

func (s *session) Links(ctx context.Context, shape *table.Shape) ([]backend.Link, error) {
	name, err := s.bareName(shape.QuotedName)
	if err != nil {
		return nil, err
	}
	return backend.Collect(ctx, s, scanLink, selectLinks, name)
}

func scanLink(row backend.Scanner) (backend.Link, error) {
	var child, parent string
	if err := row.Scan(&child, &parent); err != nil {
		return backend.Link{}, err
	}
	return backend.Link{Child: standardsql.Quote(child), Parent: standardsql.Quote(parent)}, nil
}

// anyTrigger takes far less time than hasTriggers, and most databases have none.
const anyTrigger = "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE type = 'trigger')"

// hasTriggers looks at the table, and at the tables that its cascades reach.
const hasTriggers = `WITH RECURSIVE ` + links + `, reached (name) AS (
		SELECT ?1 UNION SELECT child FROM links, reached WHERE parent = name AND (on_delete OR on_update)
	) SELECT EXISTS (SELECT 1 FROM sqlite_schema t, reached
		WHERE t.type = 'trigger' AND t.tbl_name = reached.name COLLATE NOCASE)`

// Triggers answers BetweenRows, since a statement works out all its new values first, and
// then runs the triggers after each row.
func (s *session) Triggers(ctx context.Context, shape *table.Shape) (backend.TriggerTiming, error) {
	ctx = context.WithoutCancel(ctx) // The driver spends a goroutine on each call that can be cancelled.
	found, err := backend.ScanValue[bool](s.QueryRowContext(ctx, anyTrigger))
	if err != nil || !found {
		return backend.NoTriggers, err
	}
	name, err := s.bareName(shape.QuotedName)
	if err != nil {
		return backend.NoTriggers, err
	}
	found, err = backend.ScanValue[bool](s.QueryRowContext(ctx, hasTriggers, name))
	if err != nil || !found {
		return backend.NoTriggers, err
	}
	return backend.BetweenRows, nil
}
