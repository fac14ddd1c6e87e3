package postgres

import (
	"context"

	"mergeq/database/backend"
	"mergeq/table"
)

const selectLinks = `
	SELECT DISTINCT cn.nspname, c.relname, pn.nspname, p.relname FROM pg_constraint
	JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace
	JOIN pg_class p ON p.oid = confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace
	WHERE contype = 'f' AND to_regclass($1) IN (conrelid, confrelid)`

func (s *session) Links(ctx context.Context, shape *table.Shape) ([]backend.Link, error) {
	return backend.Collect(ctx, s, scanLink, selectLinks, shape.QuotedName)
}

func scanLink(row backend.Scanner) (backend.Link, error) {
	var childSchema, child, parentSchema, parent string
	if err := row.Scan(&childSchema, &child, &parentSchema, &parent); err != nil {
		return backend.Link{}, err
	}
	return backend.Link{Child: qualify(childSchema, child), Parent: qualify(parentSchema, parent)}, nil
}

// mayHaveTriggers is also true for a foreign key, but takes far less planning than hasTriggers.
const mayHaveTriggers = "SELECT relhastriggers OR relkind = 'p' FROM pg_class WHERE oid = $1::regclass"

// hasTriggers looks at the table, its partitions, and the tables that its cascades reach.
// The actions c, n and d are CASCADE, SET NULL and SET DEFAULT.
const hasTriggers = `
	WITH RECURSIVE edges (source, target) AS (
		SELECT inhparent, inhrelid FROM pg_inherits
		UNION ALL SELECT confrelid, conrelid FROM pg_constraint
		WHERE confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd')
	), reached (oid) AS (
		SELECT $1::regclass::oid
		UNION SELECT target FROM edges, reached WHERE source = reached.oid
	)
	SELECT EXISTS (SELECT FROM pg_trigger, reached WHERE tgrelid = reached.oid AND NOT tgisinternal)`

// Triggers never answers BetweenRows: an AFTER trigger runs at the end of the statement, and
// the statement fails if a BEFORE trigger changes a row that it has yet to reach.
func (s *session) Triggers(ctx context.Context, shape *table.Shape) (backend.TriggerTiming, error) {
	for _, query := range []string{mayHaveTriggers, hasTriggers} {
		found, err := backend.ScanValue[bool](s.QueryRowContext(ctx, query, shape.QuotedName))
		if err != nil || !found {
			return backend.NoTriggers, err
		}
	}
	return backend.BetweenStatements, nil
}

// hidingPolicies takes a command to reach every row only if a permissive policy says plainly
// "true", and no restrictive one says anything else. Locking a row needs both SELECT and UPDATE.
// The commands r, w and d are SELECT, UPDATE and DELETE, and the role 0 is PUBLIC.
const hidingPolicies = `
	WITH commands AS (
		SELECT command, NOT coalesce(bool_or(polpermissive AND open), false)
			OR coalesce(bool_or(NOT polpermissive AND NOT open), false) AS hides
		FROM unnest(ARRAY['r', 'w', 'd']) command LEFT JOIN (
			SELECT polcmd::text, polpermissive, pg_get_expr(polqual, polrelid) = 'true' AS open FROM pg_policy
			WHERE polrelid = $1::regclass
				AND EXISTS (SELECT FROM unnest(polroles) r WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(r, 'USAGE') END)
		) p ON polcmd IN (command, '*')
		GROUP BY command
	)
	SELECT row_security_active($1::regclass) AND bool_or(hides AND command <> 'd'),
		row_security_active($1::regclass) AND bool_or(hides AND command = 'd')
	FROM commands`

func (s *session) Policies(ctx context.Context, shape *table.Shape) (backend.Policies, error) {
	var p backend.Policies
	err := s.QueryRowContext(ctx, hidingPolicies, shape.QuotedName).Scan(&p.HideFromLoad, &p.HideFromDelete)
	return p, err
}
