package sqlite

import (
	"context"
	"database/sql/driver"
	"fmt"

	"mergeq/database/backend"
	"mergeq/table"
)

// ExplainPage returns the plan of the query that Page runs.
func ExplainPage(ctx context.Context, s backend.Session, t *table.Table, query backend.PageQuery) (plan string, err error) {
	sql, args := selectPage(t, query)
	err = s.(*session).queryRaw(ctx, "EXPLAIN QUERY PLAN "+sql, args, func(values []driver.Value) bool {
		plan += fmt.Sprintf("%s\n", values[3])
		return true
	})
	return plan, err
}
