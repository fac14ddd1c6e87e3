package database

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"mergeq/database/backend"
	"mergeq/table"
)

// Store makes the changes. It returns ErrMismatch if they did not go as planned: a statement touched
// another number of rows than it named, or a trigger changed a row before its turn. If triggers only
// skipped rows, the error is ErrSkipped and the other rows are stored. The counts say what was done.
func (r *Rows) Store(ctx context.Context, t *table.Table, changes table.Changes) (table.RowCounts, error) {
	timing, err := r.triggersDuring(ctx, t, changes)
	if err != nil {
		return table.RowCounts{}, err
	}
	w := rowWriter{session: r.session, table: t}
	if timing == backend.NoTriggers {
		err = w.write(ctx, changes)
	} else {
		err = w.writeAroundTriggers(ctx, changes, timing)
	}
	if err == nil && w.mismatch {
		deletesFellShort := w.counts.Deleted < int64(len(changes.Deleted))
		err = r.explainMismatch(ctx, t, deletesFellShort)
	}
	if err != nil && !errors.Is(err, ErrMismatch) {
		err = fmt.Errorf("database: store in %s: %w", t.Shape.QuotedName, r.hideOtherTable(t, err))
	}
	return w.counts, err
}

// explainMismatch returns the error of a store whose statements passed over some rows.
func (r *Rows) explainMismatch(ctx context.Context, t *table.Table, deletesFellShort bool) error {
	policies, err := r.policies(ctx, t)
	if err != nil {
		return err
	}
	if deletesFellShort && policies.HideFromDelete {
		return &Refusal{Fault: Trigger, Reason: "row-level security does not let the database user delete the row"}
	}
	timing, err := r.triggers(ctx, t)
	if err != nil {
		return err
	}
	if timing == backend.NoTriggers {
		return ErrMismatch
	}
	return ErrSkipped // writeAroundTriggers saw each row in place just before its statement.
}

// hideOtherTable rewords a refusal that comes from another table. The database's words name that
// table's columns and constraints, and rejects are read by tokens that are limited to this one.
func (r *Rows) hideOtherTable(t *table.Table, err error) error {
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok || refusal.Table == "" || r.session.sql.IsNamed(t.Shape, refusal.Table) {
		return err
	}
	kind := "a constraint"
	if refusal.Fault == ForeignKey {
		kind = "a foreign key constraint"
	}
	return &Refusal{Fault: refusal.Fault, Reason: fmt.Sprintf("the write breaks %s of the table %q", kind, refusal.Table)}
}

// A rowWriter runs the statements of one call of Store.
type rowWriter struct {
	session backend.Rows
	table   *table.Table
	// missing are the upserted rows that the table turned out not to have.
	missing []table.Row
	// counts is what the statements did, and mismatch is set if that is not what they named.
	counts   table.RowCounts
	mismatch bool
}

// A writeFunc stores rows with one statement, and returns how many it has dealt with.
type writeFunc func(context.Context, []table.Row) (int64, error)

// write stores changes in a table without triggers. Deletes come first, since a key may be deleted and inserted again.
func (w *rowWriter) write(ctx context.Context, changes table.Changes) error {
	if err := w.inParts(ctx, w.delete, changes.Deleted); err != nil {
		return err
	}
	if err := w.inParts(ctx, w.update, changes.Changed); err != nil {
		return err
	}
	if err := w.inParts(ctx, w.updateExisting, changes.Upserted); err != nil {
		return err
	}
	inserted := changes.Inserted
	inserted = append(inserted, w.missing...)
	if len(w.table.Key) == 0 {
		return w.insertGroups(ctx, splitByColumns(inserted)) // The order is kept, since the database may be numbering the rows.
	}
	return w.insertGroups(ctx, groupByColumns(inserted))
}

// insertGroups inserts groups of rows. The rows of a group must have the same columns.
func (w *rowWriter) insertGroups(ctx context.Context, groups [][]table.Row) error {
	for _, group := range groups {
		if err := w.inParts(ctx, w.insert, group); err != nil {
			return err
		}
	}
	return nil
}

// inParts writes rows with as many statements as their size needs.
func (w *rowWriter) inParts(ctx context.Context, write writeFunc, rows []table.Row) error {
	for _, part := range splitBySize(rows) {
		count, err := write(ctx, part)
		if err != nil {
			return err
		}
		if count != int64(len(part)) {
			w.mismatch = true
		}
	}
	return nil
}

func (w *rowWriter) delete(ctx context.Context, rows []table.Row) (int64, error) {
	count, err := w.session.Delete(ctx, w.table, rows)
	w.counts.Deleted += count
	return count, err
}

func (w *rowWriter) update(ctx context.Context, rows []table.Row) (int64, error) {
	count, err := w.session.Update(ctx, w.table, writtenColumns(w.table, rows), rows)
	w.counts.Changed += count
	return count, err
}

func (w *rowWriter) insert(ctx context.Context, rows []table.Row) (int64, error) {
	count, err := w.session.Insert(ctx, w.table, presentColumns(rows[0]), rows)
	w.counts.Inserted += count
	return count, err
}

// updateExisting updates rows that were never loaded, and adds those that the table lacks to w.missing. If the
// application inserts such a row between the update and the look-up, the count falls short, which is a mismatch.
func (w *rowWriter) updateExisting(ctx context.Context, rows []table.Row) (int64, error) {
	count, err := w.update(ctx, rows)
	if err != nil || count == int64(len(rows)) {
		return count, err
	}
	found := make([]bool, len(rows))
	if err := w.session.Load(ctx, w.table, nil, rows, false, func(i int) { found[i] = true }); err != nil {
		return 0, err
	}
	for i, row := range rows {
		if !found[i] {
			w.missing = append(w.missing, w.table.WithInitial(row))
			count++
		}
	}
	return count, nil
}

// writtenColumns returns the columns outside the key that any of the rows has.
func writtenColumns(t *table.Table, rows []table.Row) []int {
	var columns []int
	for i := range t.Open {
		hasColumn := func(row table.Row) bool { return row[i].State != table.Absent }
		if !t.Open[i].IsKey && slices.ContainsFunc(rows, hasColumn) {
			columns = append(columns, i)
		}
	}
	return columns
}

func presentColumns(row table.Row) []int {
	var columns []int
	for i, value := range row {
		if value.State != table.Absent {
			columns = append(columns, i)
		}
	}
	return columns
}

// sameColumnsPrefix returns how many of the first rows leave the same columns to the database.
func sameColumnsPrefix(rows []table.Row) int {
	sameAbsence := func(a, b table.Value) bool { return (a.State == table.Absent) == (b.State == table.Absent) }
	for i, row := range rows {
		if !slices.EqualFunc(row, rows[0], sameAbsence) {
			return i
		}
	}
	return len(rows)
}

// splitByColumns cuts new rows wherever their columns change, and so keeps their order.
func splitByColumns(rows []table.Row) [][]table.Row {
	var groups [][]table.Row
	for len(rows) > 0 {
		end := sameColumnsPrefix(rows)
		groups = append(groups, rows[:end])
		rows = rows[end:]
	}
	return groups
}

// groupByColumns gathers the new rows that have the same columns, into as few groups as can be.
func groupByColumns(rows []table.Row) [][]table.Row {
	if sameColumnsPrefix(rows) == len(rows) {
		return [][]table.Row{rows}
	}
	all := make([]int, len(rows[0]))
	for column := range all {
		all[column] = column
	}
	return backend.GroupByPresence(rows, all)
}
