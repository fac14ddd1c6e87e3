package database

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"mergeq/table"
)

// A DedupEntry is something that a table remembers for a while: an idempotency key or a delete.
type DedupEntry struct {
	// ID comes from DedupID.
	ID string
	// At is the append time that the memo's age counts from.
	At   time.Time
	Data string
	// Stored is set if the database has a memo with this ID.
	Stored bool
}

// DedupID hashes what a table's memo is about. The text itself is never stored.
func DedupID(tableName string, kind byte, subject string) string {
	text := append(append(append(make([]byte, 0, 128), tableName...), 0, kind), subject...)
	sum := sha256.Sum256(text)
	return string(sum[:16])
}

// The columns of own.memos.
const (
	memoID = iota
	memoTable
	memoAt
	memoData
	memoWidth
)

// Recall fills in the memos that are stored. It reorders the slice.
func (v *View) LoadDedupEntries(ctx context.Context, memos []*DedupEntry) error {
	if len(memos) == 0 {
		return nil
	}
	rows := v.memoRows(memos)
	err := v.session.Load(ctx, v.db.own.Load().memos, []int{memoAt, memoData}, rows, false, func(i int) {
		memos[i].At, memos[i].Data, memos[i].Stored = time.UnixMicro(rows[i][memoAt].N), rows[i][memoData].S, true
	})
	if err != nil {
		return fmt.Errorf("database: look up idempotency keys and deletes: %w", err)
	}
	return nil
}

// Remember stores memos that were recalled in this transaction. It reorders the slice.
func (tx *Tx) StoreDedupEntries(ctx context.Context, memos []*DedupEntry) error {
	var changes table.Changes
	for i, row := range tx.memoRows(memos) {
		if memos[i].Stored {
			changes.Changed = append(changes.Changed, row)
		} else {
			changes.Inserted = append(changes.Inserted, row)
		}
	}
	return tx.storeOwn(ctx, tx.db.own.Load().memos, changes)
}

func (v *View) memoRows(memos []*DedupEntry) []table.Row {
	table.SortByKey(memos, func(m *DedupEntry) string { return m.ID })
	rows, values := make([]table.Row, len(memos)), make([]table.Value, 0, len(memos)*memoWidth)
	for i, m := range memos {
		values = append(values, table.S(m.ID), table.S(v.Name), table.N(m.At.UnixMicro()), table.S(m.Data))
		rows[i] = values[i*memoWidth:]
	}
	return rows
}

// memoIsOld uses the index by age. That counts in steps of about a minute, so that the
// memos of one batch share an entry, which is far cheaper to add to.
const memoIsOld = "table_name = $1 AND at >> 26 <= CAST($2 AS bigint) >> 26 AND at < $2"

// ExpireDedupEntries deletes up to limit of the memos from before a time, and returns how many.
func (tx *Tx) ExpireDedupEntries(ctx context.Context, before time.Time, limit int) (int64, error) {
	query := "DELETE FROM own.memos WHERE id IN (SELECT id FROM own.memos WHERE " + memoIsOld + " LIMIT $3)"
	result, err := tx.session.ExecContext(ctx, tx.db.engine.Spell(query), tx.Name, before.UnixMicro(), limit)
	if err != nil {
		return 0, fmt.Errorf("database: expire idempotency keys and deletes: %w", err)
	}
	return result.RowsAffected()
}

// Remembers reports whether a table has a memo from before a time.
func (db *DB) HasDedupEntries(ctx context.Context, name string, before time.Time) (bool, error) {
	found, err := list(ctx, db, One[int], "SELECT 1 FROM own.memos WHERE "+memoIsOld+" LIMIT 1", name, before.UnixMicro())
	return len(found) > 0, err
}
