package database

import (
	"context"
	"fmt"

	"mergeq/table"
)

// A ConstraintCheck asks the database which rows some of a table's constraints would refuse, without
// storing them. It never refuses a row that could be stored, and may pass one that cannot.
type ConstraintCheck struct {
	// Columns are those that the rows must have.
	Columns []int
	Ask     func(ctx context.Context, rows []table.Row, refused func(i int, reason string)) error
}

// ConstraintCheck returns a ConstraintCheck that lasts until the transaction ends, or nil if no constraint can be asked.
func (tx *Tx) ConstraintCheck(ctx context.Context, t *table.Table) (*ConstraintCheck, error) {
	screen, err := tx.session.ConstraintCheck(ctx, t)
	if screen == nil {
		return nil, err
	}
	ask := screen.Ask
	screen.Ask = func(ctx context.Context, rows []table.Row, refused func(int, string)) error {
		progress(ctx)
		for first, part := range bySize(rows) {
			if err := ask(ctx, part, func(i int, reason string) { refused(first+i, reason) }); err != nil {
				return fmt.Errorf("database: check rows of %s: %w", t.Shape.QuotedName, err)
			}
		}
		return nil
	}
	return screen, nil
}
