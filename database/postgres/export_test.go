package postgres

import (
	"context"

	"mergeq/database/backend"
	"mergeq/table"
)

// ExplainPage runs the query that Page does for a table with a key, and returns its plan with what each step read.
func ExplainPage(ctx context.Context, s backend.Session, t *table.Table, query backend.PageQuery) (plan string, err error) {
	p := &pager{session: s.(*session), table: t, last: query.After, left: query.Limit}
	r := newReader(t, query.ReadColumns(t))
	st, condition, orderBy := p.keyRange(query)
	sql := "EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF) " + p.selectRows(&r, condition, orderBy)
	err = p.session.query(ctx, st, &r, sql, func(values [][]byte) { plan += string(values[0]) + "\n" })
	return plan, err
}

// OwnTables is the list that must match the migrations.
var OwnTables = ownTables
