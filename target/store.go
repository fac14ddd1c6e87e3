package target

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"mergeq/table"
)

// maxStatementBytes bounds the values in one statement, and so the memory on both sides.
const maxStatementBytes = 4 << 20

// Load locks the rows that exist, and fills in the given columns. See Rows.
func (tx *Tx) Load(ctx context.Context, t *table.Table, columns []int, rows []table.Row, found func(i int)) error {
	if err := tx.session.Load(ctx, t, columns, rows, true, found); err != nil {
		return fmt.Errorf("database: load from %s: %w", t.Shape.SQL, err)
	}
	return nil
}

// Store makes the changes. Once all are made, it returns ErrMismatch if any touched
// another number of rows than it named.
func (tx *Tx) Store(ctx context.Context, t *table.Table, changes table.Changes) error {
	var mismatch error
	run := func(rows []table.Row, statement func([]table.Row) (int64, error)) error {
		for part := range bySize(rows) {
			count, err := statement(part)
			if err != nil {
				return fmt.Errorf("database: store in %s: %w", t.Shape.SQL, err)
			}
			if count != int64(len(part)) {
				mismatch = ErrMismatch
			}
		}
		return nil
	}
	err := run(changes.Deleted, func(rows []table.Row) (int64, error) { return tx.session.Delete(ctx, t, rows) })
	if err != nil {
		return err
	}
	err = run(changes.Changed, func(rows []table.Row) (int64, error) {
		return tx.session.Update(ctx, t, writtenColumns(t, rows), rows)
	})
	if err != nil {
		return err
	}
	for _, group := range byColumns(t, changes.Inserted) {
		columns := presentColumns(group[0])
		if err := run(group, func(rows []table.Row) (int64, error) { return tx.session.Insert(ctx, t, columns, rows) }); err != nil {
			return err
		}
	}
	return mismatch
}

func bySize(rows []table.Row) iter.Seq[[]table.Row] {
	return func(yield func([]table.Row) bool) {
		start, size := 0, 0
		for i, row := range rows {
			for _, value := range row {
				size += 12 + len(value.S)
			}
			if size >= maxStatementBytes || i == len(rows)-1 {
				if !yield(rows[start : i+1]) {
					return
				}
				start, size = i+1, 0
			}
		}
	}
}

// writtenColumns returns the columns outside the key that any of the rows has.
func writtenColumns(t *table.Table, rows []table.Row) (columns []int) {
	for i := range t.Open {
		if !t.Open[i].IsKey && slices.ContainsFunc(rows, func(row table.Row) bool { return row[i].State != table.Absent }) {
			columns = append(columns, i)
		}
	}
	return columns
}

// Sparse reports whether any of the rows leaves the column alone.
func Sparse(rows []table.Row, column int) bool {
	return slices.ContainsFunc(rows, func(row table.Row) bool { return row[column].State == table.Absent })
}

func presentColumns(row table.Row) (columns []int) {
	for i, value := range row {
		if value.State != table.Absent {
			columns = append(columns, i)
		}
	}
	return columns
}

// byColumns groups new rows by the columns that they leave to the database.
// Rows without a key stay in order, since the database may be numbering them.
func byColumns(t *table.Table, rows []table.Row) (groups [][]table.Row) {
	index, absent := map[string]int{}, make([]byte, len(t.Open))
	for _, row := range rows {
		for i := range row {
			absent[i] = min(byte(row[i].State), 1)
		}
		group, ok := index[string(absent)]
		if !ok || len(t.Key) == 0 && group != len(groups)-1 {
			group, groups = len(groups), append(groups, nil)
			index[string(absent)] = group
		}
		groups[group] = append(groups[group], row)
	}
	return groups
}
