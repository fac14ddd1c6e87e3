package database

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"mergeq/table"
)

// A DedupEntry is something that a stream remembers for a while, in a row of its own: a delete,
// or an idempotency key that format 1 stored.
type DedupEntry struct {
	// ID comes from DedupID.
	ID string
	// At is the append time that the entry's age counts from.
	At time.Time
	// Data is any bytes, which only the entry's user reads.
	Data string
	// Table is set if the entry belongs to one table of a shared stream.
	Table string
	// Stored is set if the database has an entry with this ID.
	Stored bool
}

// DedupID hashes what a stream's entry is about, into 16 bytes. The subject itself is never stored.
func DedupID(stream string, kind byte, subject string) string {
	text := make([]byte, 0, 128) // Most fit in this, which stays on the stack.
	text = append(text, stream...)
	text = append(text, 0, kind)
	text = append(text, subject...)
	sum := sha256.Sum256(text)
	return string(sum[:16])
}

// The columns of a dedup entry's row are its ID, stream, time, data and table, in that order.
const (
	dedupAtColumn   = 2
	dedupDataColumn = 3
	dedupWidth      = 5
)

// LoadDedupEntries fills in the entries that are stored, given their IDs. It reorders the slice.
func (r *LedgerReader) LoadDedupEntries(ctx context.Context, entries []*DedupEntry) error {
	if len(entries) == 0 {
		return nil
	}
	rows := sortedDedupRows(r.Name, entries)
	err := r.session.Load(ctx, r.session.own.dedupEntries, []int{dedupAtColumn, dedupDataColumn}, rows, false, func(i int) {
		entries[i].At = time.UnixMicro(rows[i][dedupAtColumn].N)
		entries[i].Data = rows[i][dedupDataColumn].S
		entries[i].Stored = true
	})
	if err != nil {
		return fmt.Errorf("database: look up idempotency keys and deletes: %w", err)
	}
	return nil
}

// StoreDedupEntries stores entries that were looked up in this transaction. It reorders the slice.
func (l *Ledger) StoreDedupEntries(ctx context.Context, entries []*DedupEntry) error {
	var changes table.Changes
	for i, row := range sortedDedupRows(l.Name, entries) {
		if entries[i].Stored {
			changes.Changed = append(changes.Changed, row)
		} else {
			changes.Inserted = append(changes.Inserted, row)
		}
	}
	_, err := l.rows.Store(ctx, l.session.own.dedupEntries, changes)
	return err
}

// sortedDedupRows sorts the entries by ID, so that the index is read in order, and returns a row for each.
func sortedDedupRows(stream string, entries []*DedupEntry) []table.Row {
	table.SortByKey(entries, func(e *DedupEntry) string { return e.ID })
	rows := make([]table.Row, len(entries))
	values := make([]table.Value, 0, len(entries)*dedupWidth)
	for i, e := range entries {
		values = append(values, table.S(e.ID), table.S(stream), table.N(e.At.UnixMicro()), table.S(e.Data), table.S(e.Table))
		rows[i] = values[i*dedupWidth:]
	}
	return rows
}

// ExpireDedupEntries deletes up to limit of the entries from before a time, and returns how many.
func (l *Ledger) ExpireDedupEntries(ctx context.Context, before time.Time, limit int) (int64, error) {
	count, err := l.session.execCount(ctx, l.session.sql.DeleteOldDedupEntries(l.Name, before.UnixMicro(), limit))
	if err != nil {
		return 0, fmt.Errorf("database: expire idempotency keys and deletes: %w", err)
	}
	return count, nil
}

// HasDedupEntries reports whether a stream has an entry from before a time.
func (db *DB) HasDedupEntries(ctx context.Context, name string, before time.Time) (bool, error) {
	found, err := readColumn[int](ctx, db, db.engine.Dialect().FindOldDedupEntry(name, before.UnixMicro()))
	return len(found) > 0, err
}
