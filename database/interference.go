package database

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"mergeq/table"
)

// Users' triggers and row-level security policies can make a statement do something else than it says,
// with no error: a trigger can change another row of the batch or skip its own, and a policy can hide
// a row. This file notices that, so that the caller can replay the writes in order or reject one.

// HasTriggers reports whether users' triggers can run during the table's statements.
func (tx *Tx) HasTriggers(ctx context.Context, t *table.Table) (bool, error) {
	timing, err := tx.triggers(ctx, t)
	return timing != NoTriggers, err
}

func (tx *Tx) triggers(ctx context.Context, t *table.Table) (TriggerTiming, error) {
	if timing, ok := tx.timings[t.Shape.QuotedName]; ok {
		return timing, nil
	}
	timing, err := tx.session.Triggers(ctx, t.Shape)
	if err != nil {
		return NoTriggers, fmt.Errorf("database: read the triggers of %s: %w", t.Shape.QuotedName, err)
	}
	tx.timings[t.Shape.QuotedName] = timing
	return timing, nil
}

func (tx *Tx) policiesOf(ctx context.Context, t *table.Table) (Policies, error) {
	if policies, ok := tx.policies[t.Shape.QuotedName]; ok || !t.Shape.Rewritten {
		return policies, nil
	}
	policies, err := tx.session.Policies(ctx, t.Shape)
	if err != nil {
		return policies, fmt.Errorf("database: read the policies of %s: %w", t.Shape.QuotedName, err)
	}
	tx.policies[t.Shape.QuotedName] = policies
	return policies, nil
}

// HidesRows reports whether a row that Load does not find may exist all the same.
func (tx *Tx) HidesRows(ctx context.Context, t *table.Table) (bool, error) {
	policies, err := tx.policiesOf(ctx, t)
	return policies.HideFromLoad, err
}

// explainMismatch returns the error of a store whose statements passed over some rows.
func (tx *Tx) explainMismatch(ctx context.Context, t *table.Table, deletesFellShort bool) error {
	policies, err := tx.policiesOf(ctx, t)
	if err != nil {
		return err
	}
	if deletesFellShort && policies.HideFromDelete {
		return &Refusal{Fault: Trigger, Reason: "row-level security does not let the database user delete the row"}
	}
	timing, err := tx.triggers(ctx, t)
	if err != nil {
		return err
	}
	if timing == NoTriggers {
		return ErrMismatch
	}
	return ErrSkipped // storeWatching saw each row in place just before its statement.
}

// storeWatching is store for a table with triggers. It deletes or changes a row only if that is
// still as it was when the store began, and so as it was loaded. Otherwise it returns ErrMismatch.
// Inserts come before changes, so that what their triggers do to the other rows is seen too.
func (s *storing) storeWatching(ctx context.Context, changes table.Changes, timing TriggerTiming) error {
	rows := slices.Concat(changes.Deleted, changes.Changed, changes.Upserted)
	before, err := s.fingerprints(ctx, rows)
	if err != nil {
		return err
	}
	deleted := len(changes.Deleted)
	var changed []table.Row
	var changedBefore []uint64
	for i := deleted; i < len(rows); i++ {
		presumed := i >= deleted+len(changes.Changed)
		if presumed && before[i] == noRow {
			changes.Inserted = append(changes.Inserted, s.table.WithInitial(rows[i]))
		} else {
			changed, changedBefore = append(changed, rows[i]), append(changedBefore, before[i])
		}
	}

	w := watch{storing: s, timing: timing}
	if err := w.run(ctx, s.delete, changes.Deleted, before[:deleted]); err != nil {
		return err
	}
	w.disturbed = w.disturbed || len(changes.Inserted) > 0
	if err := s.insertInOrder(ctx, changes.Inserted); err != nil {
		return err
	}
	return w.run(ctx, s.update, changed, changedBefore)
}

// insertInOrder is insertAll for a table with triggers. Only neighbours with the same columns share
// a statement, so that each row's trigger finds the rows before it.
func (s *storing) insertInOrder(ctx context.Context, rows []table.Row) error {
	for len(rows) > 0 {
		end := slices.IndexFunc(rows, func(row table.Row) bool { return !sameColumns(row, rows[0]) })
		if end < 0 {
			end = len(rows)
		}
		if err := s.run(ctx, s.insert, rows[:end]); err != nil {
			return err
		}
		rows = rows[end:]
	}
	return nil
}

// A watch runs statements, and checks their rows first once a trigger may have run.
type watch struct {
	*storing
	timing TriggerTiming
	// disturbed is set once a statement has run, and with it perhaps a trigger.
	disturbed bool
}

// run stores the rows, given the fingerprint that each had when the store began.
func (w *watch) run(ctx context.Context, st statement, rows []table.Row, before []uint64) error {
	parts := bySize(rows)
	if w.timing == BetweenRows {
		parts = slices.All(slices.Collect(slices.Chunk(rows, 1)))
	}
	for first, part := range parts {
		if w.disturbed {
			now, err := w.fingerprints(ctx, part)
			if err != nil {
				return err
			}
			if !slices.Equal(now, before[first:first+len(part)]) {
				return ErrMismatch
			}
		}
		w.disturbed = true
		if err := w.storing.run(ctx, st, part); err != nil {
			return err
		}
	}
	return nil
}

// noRow is the fingerprint of a row that does not exist.
const noRow = 0

// fingerprints locks the rows, and returns a hash of each one's open columns as the database has them.
func (s *storing) fingerprints(ctx context.Context, rows []table.Row) ([]uint64, error) {
	columns := slices.DeleteFunc(AllColumns(s.table), func(i int) bool { return s.table.Open[i].IsKey })
	prints := make([]uint64, len(rows))
	for first, part := range bySize(rows) {
		copies := make([]table.Row, len(part))
		for i, row := range part {
			copies[i] = slices.Clone(row)
		}
		err := s.session.Load(ctx, s.table, columns, copies, true, func(i int) {
			prints[first+i] = fingerprint(copies[i], columns)
		})
		if err != nil {
			return nil, err
		}
	}
	return prints, nil
}

// fingerprint hashes some columns of a row, and drops their values, which may be large.
func fingerprint(row table.Row, columns []int) uint64 {
	var buffer [256]byte
	summary := buffer[:0]
	for _, column := range columns {
		value := row[column]
		summary = append(summary, byte(value.State))
		summary = binary.BigEndian.AppendUint64(summary, uint64(value.N)^xxh3.HashString(value.S))
		row[column] = table.Value{}
	}
	return max(xxh3.Hash(summary), noRow+1)
}
