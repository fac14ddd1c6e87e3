package database

// Users' triggers can make a statement do something else than it says, with no error: one can change
// another row of the batch, which the batch would then overwrite. This file notices that by comparing
// hashes of the rows, so that the caller can replay the writes in order.

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"mergeq/database/backend"
	"mergeq/table"
)

// HasTriggers reports whether users' triggers can run during the table's statements.
func (r *Rows) HasTriggers(ctx context.Context, t *table.Table) (bool, error) {
	timing, err := r.triggers(ctx, t)
	return timing != backend.NoTriggers, err
}

func (r *Rows) triggers(ctx context.Context, t *table.Table) (backend.TriggerTiming, error) {
	if timing, ok := r.knownTriggers[t.Shape.QuotedName]; ok {
		return timing, nil
	}
	timing, err := r.session.Triggers(ctx, t.Shape)
	if err != nil {
		return backend.NoTriggers, fmt.Errorf("database: read the triggers of %s: %w", t.Shape.QuotedName, err)
	}
	r.knownTriggers[t.Shape.QuotedName] = timing
	return timing, nil
}

// triggersDuring returns the timing that matters for storing some changes. Triggers ask no more of inserts than that
// they stay in order. A single row does, and so do rows without a key, so for those it skips the query.
func (r *Rows) triggersDuring(ctx context.Context, t *table.Table, changes table.Changes) (backend.TriggerTiming, error) {
	onlyInserts := len(changes.Deleted)+len(changes.Changed)+len(changes.Upserted) == 0
	staysInOrder := len(t.Key) == 0 || len(changes.Inserted) <= 1
	if onlyInserts && staysInOrder {
		return backend.NoTriggers, nil
	}
	return r.triggers(ctx, t)
}

// writeAroundTriggers is write for a table with triggers. It deletes or changes a row only if that is
// still as it was when the store began, and so as it was loaded. Otherwise it returns ErrMismatch.
// Inserts come before changes, so that what their triggers do to the other rows is seen too.
func (w *rowWriter) writeAroundTriggers(ctx context.Context, changes table.Changes, timing backend.TriggerTiming) error {
	rows := slices.Concat(changes.Deleted, changes.Changed, changes.Upserted)
	before, err := w.fingerprints(ctx, rows)
	if err != nil {
		return err
	}
	// An upserted row counts as changed if it exists, and otherwise as inserted.
	firstChanged := len(changes.Deleted)
	firstUpserted := firstChanged + len(changes.Changed)
	inserted := changes.Inserted
	var changed []table.Row
	var changedBefore []uint64
	for i := firstChanged; i < len(rows); i++ {
		if i >= firstUpserted && before[i] == noRow {
			inserted = append(inserted, w.table.WithInitial(rows[i]))
			continue
		}
		changed = append(changed, rows[i])
		changedBefore = append(changedBefore, before[i])
	}

	guard := triggerGuard{writer: w, timing: timing}
	if err := guard.write(ctx, w.delete, changes.Deleted, before[:firstChanged]); err != nil {
		return err
	}
	if len(inserted) > 0 {
		guard.triggered = true
	}
	// The new rows stay in order, so that each one's trigger finds those before it.
	if err := w.insertGroups(ctx, splitByColumns(inserted)); err != nil {
		return err
	}
	return guard.write(ctx, w.update, changed, changedBefore)
}

// A triggerGuard runs statements, and checks their rows first once a trigger may have run.
type triggerGuard struct {
	writer *rowWriter
	timing backend.TriggerTiming
	// triggered is set once a statement has run, and with it perhaps a trigger.
	triggered bool
}

// write stores the rows, given the fingerprint that each had when the store began.
func (g *triggerGuard) write(ctx context.Context, write writeFunc, rows []table.Row, before []uint64) error {
	parts := splitBySize(rows)
	if g.timing == backend.BetweenRows {
		// A trigger runs after each row, so each row needs a check and a statement of its own.
		singleRows := slices.Collect(slices.Chunk(rows, 1))
		parts = slices.All(singleRows)
	}
	for first, part := range parts {
		if err := g.checkUnchanged(ctx, part, before[first:first+len(part)]); err != nil {
			return err
		}
		g.triggered = true
		if err := g.writer.inParts(ctx, write, part); err != nil {
			return err
		}
	}
	return nil
}

func (g *triggerGuard) checkUnchanged(ctx context.Context, rows []table.Row, before []uint64) error {
	if !g.triggered {
		return nil
	}
	now, err := g.writer.fingerprints(ctx, rows)
	if err != nil {
		return err
	}
	if !slices.Equal(now, before) {
		return ErrMismatch
	}
	return nil
}

// noRow is the fingerprint of a row that does not exist.
const noRow = 0

// fingerprints locks the rows, and returns a hash of each one's open columns as the database has them.
func (w *rowWriter) fingerprints(ctx context.Context, rows []table.Row) ([]uint64, error) {
	columns := slices.DeleteFunc(backend.AllColumns(w.table), func(i int) bool { return w.table.Open[i].IsKey })
	hashes := make([]uint64, len(rows))
	for first, part := range splitBySize(rows) {
		// Load would overwrite the values that are about to be stored.
		copies := make([]table.Row, len(part))
		for i, row := range part {
			copies[i] = slices.Clone(row)
		}
		err := w.session.Load(ctx, w.table, columns, copies, true, func(i int) {
			hashes[first+i] = fingerprint(copies[i], columns)
		})
		if err != nil {
			return nil, err
		}
	}
	return hashes, nil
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
