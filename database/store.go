package database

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
			return fmt.Errorf("database: load from %s: %w", t.Shape.QuotedName, err)
		}
	}
	return nil
}

// Store makes the changes. It returns ErrMismatch if they did not go as planned: a statement touched
// another number of rows than it named, or a trigger changed a row before its turn. If triggers only
// skipped rows, the error is ErrSkipped and the other rows are stored. The counts say what was done.
func (tx *Tx) Store(ctx context.Context, t *table.Table, changes table.Changes) (table.RowCounts, error) {
	s := storing{session: tx.session, table: t}
	timing := NoTriggers
	var err error
	if triggersMatter(t, changes) {
		if timing, err = tx.triggers(ctx, t); err != nil {
			return s.counts, err
		}
	}
	if timing == NoTriggers {
		err = s.store(ctx, changes)
	} else {
		err = s.storeWatching(ctx, changes, timing)
	}
	if err == nil && s.mismatch {
		err = tx.explainMismatch(ctx, t, s.counts.Deleted < int64(len(changes.Deleted)))
	}
	if err != nil && !errors.Is(err, ErrMismatch) {
		err = fmt.Errorf("database: store in %s: %w", t.Shape.QuotedName, hideOtherTable(t, err))
	}
	return s.counts, err
}

// triggersMatter reports whether triggers would change how the changes are stored. Where they would
// not, Store saves the query for them. New rows only have to stay in order, as those without a key always do.
func triggersMatter(t *table.Table, changes table.Changes) bool {
	if len(changes.Deleted)+len(changes.Changed)+len(changes.Upserted) > 0 {
		return true
	}
	return len(t.Key) > 0 && len(changes.Inserted) > 1
}

// storeOwn is Store for mergeq's own tables, which have no triggers or policies.
func (tx *Tx) storeOwn(ctx context.Context, t *table.Table, changes table.Changes) error {
	s := storing{session: tx.session, table: t}
	if err := s.store(ctx, changes); err != nil {
		return fmt.Errorf("database: store in %s: %w", t.Shape.QuotedName, err)
	}
	if s.mismatch {
		return ErrMismatch
	}
	return nil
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
	missing []table.Row
	// counts is what the statements did, and mismatch is set if that is less than they named.
	counts   table.RowCounts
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
	if err := s.run(ctx, s.updatePresumed, changes.Upserted); err != nil {
		return err
	}
	return s.insertAll(ctx, append(changes.Inserted, s.missing...))
}

func (s *storing) insertAll(ctx context.Context, rows []table.Row) error {
	for _, group := range byColumns(s.table, rows) {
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
	count, err := s.session.Delete(ctx, s.table, rows)
	s.counts.Deleted += count
	return count, err
}

func (s *storing) update(ctx context.Context, rows []table.Row) (int64, error) {
	count, err := s.session.Update(ctx, s.table, writtenColumns(s.table, rows), rows)
	s.counts.Changed += count
	return count, err
}

func (s *storing) insert(ctx context.Context, rows []table.Row) (int64, error) {
	count, err := s.session.Insert(ctx, s.table, presentColumns(rows[0]), rows)
	s.counts.Inserted += count
	return count, err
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

// sameColumns reports whether two rows leave the same columns to the database.
func sameColumns(a, b table.Row) bool {
	return slices.EqualFunc(a, b, func(x, y table.Value) bool { return (x.State == table.Absent) == (y.State == table.Absent) })
}

// byColumns groups new rows by the columns that they leave to the database.
// Rows without a key stay in order, since the database may be numbering them.
func byColumns(t *table.Table, rows []table.Row) (groups [][]table.Row) {
	if !slices.ContainsFunc(rows, func(row table.Row) bool { return !sameColumns(row, rows[0]) }) {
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
