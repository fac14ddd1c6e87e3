package database

import (
	"context"

	"mergeq/table"
)

// AndFilter returns what a condition needs at its end to leave out the rows that the key's index does not cover.
func AndFilter(t *table.Table) string {
	if t.Filter == "" {
		return ""
	}
	return " AND (" + t.Filter + ")"
}

// CheckFilter refuses rows that were just inserted if their keys or defaults put any outside the
// table's filter. No key would find such a row, so each later write would add another.
func CheckFilter(ctx context.Context, s Rows, t *table.Table, rows []table.Row, inserted int64) error {
	if t.Filter == "" {
		return nil
	}
	var found int64
	err := s.Load(ctx, t, nil, rows, false, func(int) { found++ })
	if err != nil || found >= inserted {
		return err
	}
	return &Refusal{Fault: OwnValues, Reason: "the new row would not meet the condition of the key's partial unique index"}
}
