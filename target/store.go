package target

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"mergeq/table"
)

// maxStatementBytes bounds the values in one statement, and so the memory on both sides.
const maxStatementBytes = 4 << 20

// Load locks the rows that exist, and fills in the given columns. See Rows.
func (tx *Tx) Load(ctx context.Context, t *table.Table, columns []int, rows []table.Row, found func(i int)) error {
	for first, part := range bySize(rows) {
		if err := tx.session.Load(ctx, t, columns, part, true, func(i int) { found(first + i) }); err != nil {
			return fmt.Errorf("database: load from %s: %w", t.Shape.SQL, err)
		}
	}
	return nil
}

// Store makes the changes. Once all are made, it returns ErrMismatch if any touched
// another number of rows than it named.
func (tx *Tx) Store(ctx context.Context, t *table.Table, changes table.Changes) (table.RowCounts, error) {
	s := storing{session: tx.session, table: t}
	counts := changes.Counts()
	err := s.store(ctx, changes)
	counts.Changed, counts.Inserted = counts.Changed-int64(len(s.missing)), counts.Inserted+int64(len(s.missing))
	switch {
	case err != nil:
		return counts, fmt.Errorf("database: store in %s: %w", t.Shape.SQL, hideOtherTable(t, err))
	case s.mismatch:
		return counts, ErrMismatch
	}
	return counts, nil
}

// hideOtherTable rewords a refusal that comes from another table. The database's words name that
// table's columns and constraints, and rejects are read by tokens that are limited to this one.
func hideOtherTable(t *table.Table, err error) error {
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok || refusal.Table == "" || t.Shape.Named(refusal.Table) {
		return err
	}
	kind := "a constraint"
	if refusal.Fault == ForeignKey {
		kind = "a foreign key constraint"
	}
	return &Refusal{Fault: refusal.Fault, Reason: fmt.Sprintf("the write breaks %s of the table %q", kind, refusal.Table)}
}

// A storing is one call of Store.
type storing struct {
	session Session
	table   *table.Table
	// missing are the presumed rows that the table turned out not to have.
	missing  []table.Row
	mismatch bool
}

// A statement stores rows, and returns how many it has dealt with.
type statement func(context.Context, []table.Row) (int64, error)

func (s *storing) store(ctx context.Context, changes table.Changes) error {
	if err := s.run(ctx, s.delete, changes.Deleted); err != nil {
		return err
	}
	if err := s.run(ctx, s.update, changes.Changed); err != nil {
		return err
	}
	if err := s.run(ctx, s.updatePresumed, changes.Presumed); err != nil {
		return err
	}
	for _, group := range byColumns(s.table, append(changes.Inserted, s.missing...)) {
		if err := s.run(ctx, s.insert, group); err != nil {
			return err
		}
	}
	return nil
}

func (s *storing) run(ctx context.Context, st statement, rows []table.Row) error {
	for _, part := range bySize(rows) {
		count, err := st(ctx, part)
		if err != nil {
			return err
		}
		s.mismatch = s.mismatch || count != int64(len(part))
	}
	return nil
}

func (s *storing) delete(ctx context.Context, rows []table.Row) (int64, error) {
	return s.session.Delete(ctx, s.table, rows)
}

func (s *storing) update(ctx context.Context, rows []table.Row) (int64, error) {
	return s.session.Update(ctx, s.table, writtenColumns(s.table, rows), rows)
}

func (s *storing) insert(ctx context.Context, rows []table.Row) (int64, error) {
	return s.session.Insert(ctx, s.table, presentColumns(rows[0]), rows)
}

// updatePresumed sets aside the rows that are missing. Those that it changed are locked, so a
// row that the application adds before the look for them can only show as a mismatch.
func (s *storing) updatePresumed(ctx context.Context, rows []table.Row) (int64, error) {
	count, err := s.update(ctx, rows)
	if err != nil || count == int64(len(rows)) {
		return count, err
	}
	found := make([]bool, len(rows))
	err = s.session.Load(ctx, s.table, nil, rows, false, func(i int) { found[i] = true })
	for i, row := range rows {
		if !found[i] {
			s.missing, count = append(s.missing, s.table.WithInitial(row)), count+1
		}
	}
	return count, err
}

// bySize yields the rows in parts, each with the index of its first.
func bySize(rows []table.Row) iter.Seq2[int, []table.Row] {
	return func(yield func(int, []table.Row) bool) {
		start, size := 0, 0
		for i, row := range rows {
			for _, value := range row {
				size += 12 + len(value.S)
			}
			if size >= maxStatementBytes || i == len(rows)-1 {
				if !yield(start, rows[start:i+1]) {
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
	alike := func(a, b table.Value) bool { return (a.State == table.Absent) == (b.State == table.Absent) }
	if !slices.ContainsFunc(rows, func(row table.Row) bool { return !slices.EqualFunc(row, rows[0], alike) }) {
		return [][]table.Row{rows}
	}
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
