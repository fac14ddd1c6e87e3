package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"mergeq/database/backend"
	"mergeq/database/standardsql"
	"mergeq/table"
)

// resolveName gives the schema and the table that a name means: the first schema of the search path
// that has such a table, or else the one where it would be created. It skips mergeq's own schema,
// which a role of the same name has first in its search path.
const resolveName = `
	WITH given AS (
		SELECT p[cardinality(p)] AS name, p[cardinality(p) - 1] AS schema, cardinality(p) AS parts FROM parse_ident($1) p
	), schemas AS (
		SELECT s::text AS schema, place FROM given, unnest(current_schemas(false)) WITH ORDINALITY u (s, place)
		WHERE parts = 1 AND s <> $2
		UNION ALL SELECT nspname, 0 FROM given, pg_namespace WHERE parts = 2 AND nspname = schema AND length(schema) < 64
	)
	SELECT s.schema, given.name FROM given, schemas s
	ORDER BY NOT EXISTS (
		SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = s.schema AND relname = given.name
	), place
	LIMIT 1`

// maxNameBytes is where the database would cut a name short, with no error.
const maxNameBytes = 63

func (s *session) QuotedName(ctx context.Context, name string) (string, error) {
	var schema, relation string
	err := s.QueryRowContext(ctx, resolveName, name, s.engine.schema).Scan(&schema, &relation)
	switch {
	case strings.HasPrefix(sqlState(err), classDataException) || strings.ContainsRune(name, 0) || len(relation) > maxNameBytes:
		return "", table.Unfit(
			`the target %.200q is not a table's name as SQL spells it, such as sales.orders or "Order Lines"`, name)
	case errors.Is(err, sql.ErrNoRows):
		return "", table.Unfit("the database has no schema for the target %.200q", name)
	case err != nil:
		return "", err
	case schema == s.engine.schema || schema == "information_schema" || strings.HasPrefix(schema, "pg_"):
		return "", table.Unfit("the schema %s belongs to mergeq or to the database, and cannot hold a target", schema)
	}
	if err := s.checkShadow(ctx, name, relation); err != nil {
		return "", err
	}
	return qualify(schema, relation), nil
}

// ownTables are the names that the migrations give to tables in mergeq's schema.
var ownTables = []string{
	"migrations", "tables", "partition_checkpoints", "rejects", "settled_rejects", "history",
	"memos", "dedup_runs", "dedup_pages", "revisions", "pairing",
}

// checkShadow refuses a name that the database resolves to a user's table in mergeq's own
// schema. mergeq would otherwise fill another table than the one that the user sees.
func (s *session) checkShadow(ctx context.Context, name, relation string) error {
	if slices.Contains(ownTables, relation) {
		return nil
	}
	const query = "SELECT coalesce(to_regclass($1) = to_regclass($2), false)"
	shadowed, err := backend.ScanValue[bool](s.QueryRowContext(ctx, query, name, qualify(s.engine.schema, relation)))
	if err != nil || !shadowed {
		return err
	}
	return table.Unfit("the table %[1]s is in mergeq's own schema %[2]s, which this database user has first in its search path: "+
		"move it with ALTER TABLE %[2]s.%[1]s SET SCHEMA public, or name the target with its schema",
		standardsql.Quote(relation), standardsql.Quote(s.engine.schema))
}

func (s *session) Describe(ctx context.Context, name string) (*table.Shape, error) {
	full, err := s.QuotedName(ctx, name)
	if err != nil {
		return nil, err
	}
	return s.describe(ctx, full)
}

func (s *session) DescribeOwn(ctx context.Context, name string) (*table.Shape, error) {
	return s.describe(ctx, s.engine.dialect.Prefix+name)
}

// routingTriggers selects the INSERT triggers that may put a new row in another table instead.
// One that runs before a row is trusted only if it is PL/pgSQL that always returns NEW and runs no
// statement that could insert, like one that sets updated_at. Any other trigger would have to
// delete the row from the parent alone. The bits of tgtype are 1 for ROW, 2 for BEFORE and 4 for INSERT.
const routingTriggers = `
	SELECT FROM pg_trigger JOIN pg_proc f ON f.oid = tgfoid JOIN pg_language l ON l.oid = prolang
	WHERE tgrelid = to_regclass($1) AND tgtype & 4 = 4 AND CASE tgtype & 3
		WHEN 3 THEN lanname <> 'plpgsql'
			OR prosrc ~* E'\\m(return\\M(?!\\s+new\\s*;)|(insert|merge)\\s+into\\M|(execute|perform|call)\\M)'
		ELSE prosrc ~* E'\\mdelete\\s+from\\s+only\\M' END`

// describeTable says whether a relation is a table, and gives its table.Shape as JSON, without the
// fields. The catalog does not list the columns of an index's condition, so they are found in its
// parse tree, which shows each as ":varattno" and its number.
const describeTable = `
	WITH RECURSIVE cascades (oid) AS (
		SELECT conrelid FROM pg_constraint WHERE confrelid = to_regclass($1) AND confdeltype IN ('c', 'n', 'd')
		UNION SELECT conrelid FROM pg_constraint, cascades WHERE confrelid = cascades.oid AND confdeltype IN ('c', 'n', 'd')
	), keys AS (
		SELECT indisprimary, (
			SELECT json_agg(attname ORDER BY place) FROM unnest(indkey) WITH ORDINALITY k (attnum, place)
			JOIN pg_attribute USING (attnum) WHERE attrelid = indrelid AND place <= indnkeyatts
		) AS names, pg_get_expr(indpred, indrelid) AS condition, (
			SELECT json_agg(attname) FROM pg_attribute
			WHERE attrelid = indrelid AND indpred::text LIKE '%:varattno ' || attnum || ' %'
		) AS reads
		FROM pg_index WHERE indrelid = to_regclass($1) AND indisunique AND indisvalid AND indexprs IS NULL
			-- A condition on the whole row would not work under an alias.
			AND coalesce(indpred::text, '') NOT LIKE '%:varattno 0 %'
	), children AS (
		SELECT relnamespace FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = to_regclass($1)
	), inheritance AS (
		-- TimescaleDB's chunks inherit, but share no key, like partitions.
		SELECT relkind = 'r' AND NOT EXISTS (SELECT FROM children WHERE relnamespace = to_regnamespace('_timescaledb_internal'))
			AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = r.oid AND tgname = 'ts_insert_blocker') AS inheritable,
			EXISTS (` + routingTriggers + `)
			OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = r.oid AND ev_type = '3' AND is_instead) AS intercepted
		FROM pg_class r WHERE oid = to_regclass($1)
	)
	SELECT relkind IN ('r', 'p'), json_strip_nulls(json_build_object(
		'primary_key', (SELECT names FROM keys WHERE indisprimary),
		'unique', (SELECT json_agg(names) FROM keys WHERE condition IS NULL),
		'partial', (SELECT json_agg(json_build_object('columns', names, 'condition', condition, 'reads', reads))
			FROM keys WHERE condition IS NOT NULL),
		'inheritable', (SELECT inheritable FROM inheritance),
		'routed', (SELECT inheritable AND intercepted AND EXISTS (SELECT FROM children) FROM inheritance),
		'self_cascading', oid IN (SELECT oid FROM cascades),
		'rewritten', relrowsecurity OR relhasrules
	))::text FROM pg_class WHERE oid = to_regclass($1)`

func (s *session) describe(ctx context.Context, name string) (*table.Shape, error) {
	var isTable bool
	var facts []byte
	err := s.QueryRowContext(ctx, describeTable, name).Scan(&isTable, &facts)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil, backend.ErrNoTable
	case err != nil:
		return nil, fmt.Errorf("database: describe %s: %w", name, err)
	case !isTable:
		return nil, table.Unfit("%s is a view or another thing whose rows cannot be locked, not a table", name)
	}
	shape, err := s.completeShape(ctx, name, facts)
	if err != nil {
		return nil, fmt.Errorf("database: describe %s: %w", name, err)
	}
	return shape, nil
}

// completeShape adds the schema version and the fields to the JSON of describeTable.
func (s *session) completeShape(ctx context.Context, name string, facts []byte) (*table.Shape, error) {
	shape := &table.Shape{QuotedName: name}
	if err := json.Unmarshal(facts, shape); err != nil {
		return nil, err
	}
	// The version is read before the fields, so that a change in between shows as a stale version.
	version, err := s.SchemaVersion(ctx, shape)
	if err != nil {
		return nil, err
	}
	fields, err := backend.Collect(ctx, s, scanField, describeFields, name)
	if err != nil {
		return nil, err
	}
	shape.SchemaVersion = version
	shape.Fields = fields
	return shape, nil
}

// shapeFormat starts each schema version. Raise it when describe learns a new fact: the shapes
// that earlier releases stored then look stale, and their tables are described again.
const shapeFormat = "2:"

// SchemaVersion calls the function "stamp" of the migrations. It names the table in a subquery, which locks out ALTER TABLE.
func (s *session) SchemaVersion(ctx context.Context, shape *table.Shape) (string, error) {
	lockTable := " WHERE NOT EXISTS (SELECT FROM " + shape.QuotedName + " WHERE false)"
	query := s.engine.dialect.Expand("SELECT own.stamp($1::regclass)") + lockTable
	version, err := backend.ScanValue[string](s.QueryRowContext(ctx, query, shape.QuotedName))
	if sqlState(err) == undefinedTable || sqlState(err) == invalidSchema {
		return "", backend.ErrNoTable
	}
	if err != nil {
		return "", classify(err)
	}
	return shapeFormat + version, nil
}

func (s *session) Define(ctx context.Context, statement string) error {
	_, err := s.ExecContext(ctx, statement)
	if e := objection(err); e != nil {
		return table.Unfit("%s", e.Message)
	}
	if sqlState(err) == untranslatable {
		return table.Unfit("a name has a character that the database's encoding, %s, lacks", s.encoding())
	}
	return classify(err)
}

func qualify(schema, name string) string {
	return standardsql.Quote(schema) + "." + standardsql.Quote(name)
}
