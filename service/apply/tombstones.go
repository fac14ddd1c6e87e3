package apply

import (
	"context"

	"mergeq/database"
	"mergeq/merger"
	"mergeq/table"
)

// The kinds of memo.
const (
	deleteMemo  = 'd'
	requestMemo = 'r'
)

// tombstones keeps a versioned table's remembered deletes in memos.
type tombstones struct {
	store Database
	table *table.Table
	// stored holds the canonical keys that have a memo in the database.
	stored map[string]bool
}

func (t *tombstones) bytes() int { return 128 * len(t.stored) }

// TombstoneID returns the ID of the memo that remembers the delete of a canonical key.
func TombstoneID(t *table.Table, key string) string {
	return database.DedupID(t.Name, deleteMemo, t.Version+"\x00"+key)
}

func (t *tombstones) recall(ctx context.Context, rows []*merger.Row) error {
	if t.table.VersionColumn == table.None {
		return nil
	}
	memos, pointers := make([]database.DedupEntry, len(rows)), make([]*database.DedupEntry, len(rows))
	for i, row := range rows {
		memos[i].ID, pointers[i] = TombstoneID(t.table, row.Key), &memos[i]
	}
	if err := t.store.Ledger.LoadDedupEntries(ctx, pointers); err != nil {
		return err
	}
	if t.stored == nil {
		t.stored = map[string]bool{}
	}
	for i, memo := range memos {
		if !memo.Stored {
			continue
		}
		t.stored[rows[i].Key] = true
		if version := t.table.Open[t.table.VersionColumn].Stored(memo.Data); version.State == table.Present {
			rows[i].Tombstone = &merger.Tombstone{Version: version, At: memo.At}
		}
	}
	return nil
}

func (t *tombstones) flush(ctx context.Context, batch *merger.Batch) error {
	var memos []*database.DedupEntry
	for key, tombstone := range batch.Tombstones() {
		version := t.table.Open[t.table.VersionColumn].Format(tombstone.Version)
		memos = append(memos, &database.DedupEntry{ID: TombstoneID(t.table, key), At: tombstone.At, Data: version, Stored: t.stored[key]})
	}
	t.stored = nil
	return t.store.Ledger.StoreDedupEntries(ctx, memos)
}
