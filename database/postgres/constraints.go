package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"mergeq/database/backend"
	"mergeq/database/standardsql"

	"github.com/go-json-experiment/json"

	"mergeq/table"
)

// rowConstraints lists the constraints that depend on nothing but the values given for a row:
// none if a rule or a row's BEFORE trigger can change those, and none on a column that pads
// its text, or has a collation or domain of its own.
const rowConstraints = `
	WITH plain AS (
		SELECT attnum, attname, attnotnull FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
		WHERE attrelid = $1::regclass AND attnum > 0 AND attgenerated = '' AND attcollation IN (0, 100) AND typname <> 'bpchar' AND typtype <> 'd'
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
		SELECT FROM pg_trigger WHERE tgtype & 3 = 3 AND (tgrelid = r.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(r.oid)))
	)
	ORDER BY name`

type constraint struct {
	expression, reason string
	columns            []string
}

func scanConstraint(row backend.Scanner) (c constraint, err error) {
	var columns []byte
	if err = row.Scan(&c.expression, &columns, &c.reason); err == nil {
		err = json.Unmarshal(columns, &c.columns)
	}
	return c, err
}

func (s *session) ConstraintCheck(ctx context.Context, t *table.Table) (*backend.ConstraintCheck, error) {
	constraints, err := backend.Collect(ctx, s, scanConstraint, rowConstraints, t.Shape.QuotedName)
	if err != nil {
		return nil, err
	}
	// An opaque value may change when it is assigned, as to the precision of an interval.
	unknown := func(name string) bool {
		return t.Lookup(name) == nil || t.Lookup(name).Opaque || t.Lookup(name).Element != nil
	}
	constraints = slices.DeleteFunc(constraints, func(c constraint) bool { return slices.ContainsFunc(c.columns, unknown) })
	check := new(backend.ConstraintCheck)
	for i := range t.Open {
		if slices.ContainsFunc(constraints, func(c constraint) bool { return slices.Contains(c.columns, t.Open[i].Name) }) {
			check.Columns = append(check.Columns, i)
		}
	}
	if len(check.Columns) == 0 {
		return nil, nil
	}
	check.Ask = func(ctx context.Context, rows []table.Row, refused func(int, string)) error {
		return s.ask(ctx, &statement{table: t, rows: rows}, check.Columns, constraints, refused)
	}
	return check, nil
}

func (s *session) ask(ctx context.Context, st *statement, columns []int, constraints []constraint, refused func(int, string)) error {
	var values, cases []string
	for _, index := range columns {
		values = append(values, st.column(index)+" AS "+standardsql.Quote(st.table.Open[index].Name))
	}
	for i, c := range constraints {
		cases = append(cases, fmt.Sprintf("WHEN NOT (%s) THEN %d", c.expression, i))
	}
	// The innermost query hides every name but the columns' from the expressions.
	number := st.number()
	sql := fmt.Sprintf("SELECT %s, broken FROM %s, LATERAL (SELECT CASE %s END FROM (SELECT %s) t) c (broken) WHERE broken IS NOT NULL",
		number, st.source(), strings.Join(cases, " "), strings.Join(values, ", "))
	_, err := s.run(ctx, st, sql, func(values [][]byte) {
		refused(int(order.Uint32(values[0])), constraints[order.Uint32(values[1])].reason)
	})
	return err
}
