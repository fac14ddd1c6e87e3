package backend

import (
	"context"
	"slices"

	"mergeq/table"
)

// This file has the steps that engines share, whatever their SQL.

// A Scanner is a row of a result, such as *sql.Row.
type Scanner interface {
	Scan(dest ...any) error
}

// ForEachRow runs a query and passes each of its rows to visit, until that fails.
func ForEachRow(ctx context.Context, q Querier, visit func(Scanner) error, query string, args ...any) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Collect runs a query and scans each of its rows.
func Collect[T any](ctx context.Context, q Querier, scan func(Scanner) (T, error), query string, args ...any) ([]T, error) {
	var items []T
	collect := func(row Scanner) error {
		item, err := scan(row)
		items = append(items, item)
		return err
	}
	if err := ForEachRow(ctx, q, collect, query, args...); err != nil {
		return nil, err
	}
	return items, nil
}

// ScanValue scans a row of one column.
func ScanValue[T any](row Scanner) (T, error) {
	var value T
	err := row.Scan(&value)
	return value, err
}

// AllColumns returns the index of each open column.
func AllColumns(t *table.Table) []int {
	columns := make([]int, len(t.Open))
	for i := range columns {
		columns[i] = i
	}
	return columns
}

// AnyAbsent reports whether any of the rows leaves the column alone.
func AnyAbsent(rows []table.Row, column int) bool {
	return slices.ContainsFunc(rows, func(row table.Row) bool { return row[column].State == table.Absent })
}

// GroupByPresence gathers the rows that agree on which of some columns they leave alone.
// The groups are in the order of their first rows.
func GroupByPresence(rows []table.Row, columns []int) [][]table.Row {
	if len(columns) == 0 {
		return [][]table.Row{rows}
	}
	var groups [][]table.Row
	groupOf := map[string]int{}
	present := make([]byte, len(columns))
	for _, row := range rows {
		clear(present)
		for i, column := range columns {
			if row[column].State != table.Absent {
				present[i] = 1
			}
		}
		group, ok := groupOf[string(present)]
		if !ok {
			group = len(groups)
			groupOf[string(present)] = group
			groups = append(groups, nil)
		}
		groups[group] = append(groups[group], row)
	}
	return groups
}

// CheckFilter refuses rows that were just inserted if their keys or defaults put any outside the
// table's filter. No key would find such a row, so each later write would add another.
// An engine that describes partial indexes calls it at the end of Insert.
func CheckFilter(ctx context.Context, s Rows, t *table.Table, rows []table.Row, inserted int64) error {
	if t.Filter == "" {
		return nil
	}
	var found int64
	if err := s.Load(ctx, t, nil, rows, false, func(int) { found++ }); err != nil {
		return err
	}
	if found < inserted {
		return &Refusal{Fault: OwnValues, Reason: "the new row would not meet the condition of the key's partial unique index"}
	}
	return nil
}
