package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"mergeq/database/backend"
	"mergeq/database/standardsql"
	"mergeq/table"
)

// rowConstraints lists the constraints that depend on nothing but the values given for a row:
// none if a rule or a row's BEFORE trigger can change those, and none on a column that pads
// its text, or has a collation or domain of its own. Each comes with the message that
// the database would give, in the order that the database checks them.
// The default collation has the OID 100, and the bits of tgtype are 1 for ROW and 2 for BEFORE.
const rowConstraints = `
	WITH plain AS (
		SELECT attnum, attname, attnotnull FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
		WHERE attrelid = $1::regclass AND attnum > 0 AND attgenerated = ''
			AND attcollation IN (0, 100) AND typname <> 'bpchar' AND typtype <> 'd'
	)
	SELECT expression, columns::text, reason FROM pg_class r, LATERAL (
		SELECT format('num_nulls(%I) = 0', attname), json_build_array(attname), '',
			format('null value in column "%s" of relation "%s" violates not-null constraint (SQLSTATE 23502)', attname, relname)
		FROM plain WHERE attnotnull
		UNION ALL
		SELECT pg_get_expr(conbin, conrelid), (SELECT json_agg(attname) FROM plain WHERE attnum = ANY (conkey)), conname,
			format('new row for relation "%s" violates check constraint "%s" (SQLSTATE 23514)', relname, conname)
		FROM pg_constraint WHERE conrelid = r.oid AND contype = 'c' AND convalidated AND conkey <@ ARRAY(SELECT attnum FROM plain)
	) c (expression, columns, name, reason)
	WHERE r.oid = $1::regclass AND columns IS NOT NULL AND NOT relhasrules AND NOT EXISTS (
		SELECT FROM pg_trigger WHERE tgtype & 3 = 3
			AND (tgrelid = r.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(r.oid)))
	)
	ORDER BY name`

// A constraint is an expression that is false for a row that the database would refuse.
type constraint struct {
	expression, reason string
	columns            []string
}

func scanConstraint(row backend.Scanner) (constraint, error) {
	var c constraint
	var columns []byte
	if err := row.Scan(&c.expression, &columns, &c.reason); err != nil {
		return constraint{}, err
	}
	err := json.Unmarshal(columns, &c.columns)
	return c, err
}

func (s *session) ConstraintCheck(ctx context.Context, t *table.Table) (*backend.ConstraintCheck, error) {
	constraints, err := backend.Collect(ctx, s, scanConstraint, rowConstraints, t.Shape.QuotedName)
	if err != nil {
		return nil, err
	}
	// An opaque value may change when it is assigned, as to the precision of an interval.
	isUnknown := func(name string) bool {
		column := t.Lookup(name)
		return column == nil || column.Opaque || column.Element != nil
	}
	constraints = slices.DeleteFunc(constraints, func(c constraint) bool { return slices.ContainsFunc(c.columns, isUnknown) })

	check := &constraintCheck{session: s, table: t, constraints: constraints}
	for i := range t.Open {
		if slices.ContainsFunc(constraints, func(c constraint) bool { return slices.Contains(c.columns, t.Open[i].Name) }) {
			check.columns = append(check.columns, i)
		}
	}
	if len(check.columns) == 0 {
		return nil, nil
	}
	return &backend.ConstraintCheck{Columns: check.columns, Ask: check.ask}, nil
}

// A constraintCheck evaluates constraints, which read the columns.
type constraintCheck struct {
	session     *session
	table       *table.Table
	constraints []constraint
	columns     []int
}

// ask selects the index of each row that breaks a constraint, and that of the first that it breaks.
func (c *constraintCheck) ask(ctx context.Context, rows []table.Row, refused func(int, string)) error {
	st := &statement{table: c.table, rows: rows}
	var values, cases []string
	for _, index := range c.columns {
		values = append(values, st.column(index)+" AS "+standardsql.Quote(c.table.Open[index].Name))
	}
	for i, constraint := range c.constraints {
		cases = append(cases, fmt.Sprintf("WHEN NOT (%s) THEN %d", constraint.expression, i))
	}
	rowIndex := st.rowIndex()
	// The innermost query hides every name but the columns' from the expressions.
	firstBroken := fmt.Sprintf("SELECT CASE %s END FROM (SELECT %s) t", strings.Join(cases, " "), strings.Join(values, ", "))
	sql := fmt.Sprintf("SELECT %s, broken FROM %s, LATERAL (%s) c (broken) WHERE broken IS NOT NULL",
		rowIndex, st.source(), firstBroken)
	_, err := c.session.run(ctx, st, sql, func(values [][]byte) {
		refused(int(bigEndian.Uint32(values[0])), c.constraints[bigEndian.Uint32(values[1])].reason)
	})
	return err
}
