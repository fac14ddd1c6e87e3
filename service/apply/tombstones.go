package apply

import (
	"context"
	"time"

	"mergeq/database"
	"mergeq/merger"
	"mergeq/table"
)

// TombstoneID returns the ID of the dedup entry that remembers the delete of a canonical key.
// The 'd', for delete, is part of the stored format.
func TombstoneID(t *table.Table, key string) string {
	return database.DedupID(t.Name, 'd', t.Version+"\x00"+key)
}

// appendTime returns the time by which a write meets or makes a tombstone. It is zero if only another
// program's clock says when the write was appended, since that can be wrong by years.
func appendTime(w *write) time.Time {
	if !w.record.HasTrustedTime() {
		return time.Time{}
	}
	return w.record.Time
}

// tombstones keeps a versioned table's deletes in the ledger, so that a late write cannot bring a row back.
// Each is a dedup entry whose data is the delete's version as text.
type tombstones struct {
	ledger Ledger
	table  *table.Table
	// stored holds those of the batch's canonical keys that have an entry in the ledger.
	stored map[string]bool
}

const bytesPerTombstone = 128

func (t *tombstones) bytes() int { return bytesPerTombstone * len(t.stored) }

// load sets the Tombstone of each row that has one.
func (t *tombstones) load(ctx context.Context, rows []*merger.Row) error {
	if t.table.VersionColumn == table.None {
		return nil
	}
	// The ledger may reorder the pointers, while entries stays in step with rows.
	entries := make([]database.DedupEntry, len(rows))
	pointers := make([]*database.DedupEntry, len(rows))
	for i, row := range rows {
		entries[i].ID = TombstoneID(t.table, row.Key)
		pointers[i] = &entries[i]
	}
	if err := t.ledger.LoadDedupEntries(ctx, pointers); err != nil {
		return err
	}

	if t.stored == nil {
		t.stored = map[string]bool{}
	}
	for i, entry := range entries {
		if !entry.Stored {
			continue
		}
		t.stored[rows[i].Key] = true
		version := t.table.Open[t.table.VersionColumn].Stored(entry.Data)
		if version.State == table.Present {
			rows[i].Tombstone = &merger.Tombstone{Version: version, At: entry.At}
		}
	}
	return nil
}

// store stores the tombstones that a batch's deletes made, and forgets those that were loaded for it.
func (t *tombstones) store(ctx context.Context, batch *merger.Batch) error {
	owner := ""
	if t.table.Stream != "" {
		owner = t.table.Name
	}
	var entries []*database.DedupEntry
	for key, tombstone := range batch.Tombstones() {
		if tombstone.At.IsZero() {
			tombstone.At = time.Now() // The delete was appended before now, so it cannot expire early.
		}
		entries = append(entries, &database.DedupEntry{
			ID:     TombstoneID(t.table, key),
			At:     tombstone.At,
			Data:   t.table.Open[t.table.VersionColumn].Format(tombstone.Version),
			Table:  owner,
			Stored: t.stored[key],
		})
	}
	t.stored = nil
	return t.ledger.StoreDedupEntries(ctx, entries)
}
