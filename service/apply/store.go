package apply

// The store stage hands a batch's merged rows to the database, each row once, and then its tombstones. Rows go in key
// order, in which an index is cheapest to visit, unless the table has triggers.
//
// Memory: no value is copied. The lists of changes take 24 bytes for each row, and the order for triggers
// bytesPerOrderedRow. The database encodes the rows in parts of a size that it bounds itself.

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"mergeq/database"
	"mergeq/merger"
	"mergeq/table"
)

// flush stores the rows, and forgets them. If a trigger skips a row and any writes were merged,
// it fails so that they are replayed: the trigger might have let some of them through.
func (b *rowBuffer) flush(ctx context.Context) error {
	if err := b.chooseBlindUpdates(ctx); err != nil {
		return err
	}
	batch := b.batch
	oneWriteEach := b.writeCount <= batch.Len()
	b.batch = merger.NewRoutedBatch(b.router, b.index)
	b.writeCount = 0

	changes := batch.Changes()
	b.order.sort(changes)
	clear(b.order)

	stored, storeErr := b.db.Rows.Store(ctx, b.table, changes)
	b.outcome.counts.Add(Counts{Rows: stored})
	if errors.Is(storeErr, database.ErrSkipped) && oneWriteEach {
		return b.acceptSkipped(ctx, batch, changes.Counts(), stored)
	}
	if storeErr != nil && !errors.Is(storeErr, database.ErrMismatch) {
		return storeErr
	}
	// A replay lets the mismatch of a single write stand, so its delete must be remembered even then.
	if err := b.tombstones.store(ctx, batch); err != nil {
		return err
	}
	return storeErr
}

// acceptSkipped ends the flush of a batch that has one write for each row, of which triggers skipped
// some. Those count as ignored. A versioned delete that was skipped must leave no tombstone, which
// would hold off later writes to a row that is still there. Only a batch of one row shows which delete
// that was, so a larger one fails, to be replayed.
func (b *rowBuffer) acceptSkipped(ctx context.Context, batch *merger.Batch, planned, stored table.RowCounts) error {
	skippedTombstone := stored.Deleted < planned.Deleted && b.table.VersionColumn != table.None
	if skippedTombstone && batch.Len() > 1 {
		return database.ErrSkipped
	}
	b.outcome.counts.Ignored += planned.Total() - stored.Total()
	if skippedTombstone {
		return nil
	}
	return b.tombstones.store(ctx, batch)
}

// keepOrderForTriggers starts b.order if the table has triggers.
func (b *rowBuffer) keepOrderForTriggers(ctx context.Context) error {
	// One write has no order to keep, and rows without a key stay in order anyway.
	if b.order != nil || b.writeCount == 1 || len(b.table.Key) == 0 {
		return nil
	}
	hasTriggers, err := b.db.hasTriggers(ctx, b.table)
	if err != nil {
		return err
	}
	if hasTriggers {
		b.order = rowOrder{}
	}
	return nil
}

// A rowOrder numbers a batch's rows in the order of their first writes. A table with triggers is stored
// in that order rather than by key, so that a child's trigger finds the parent that was written before it.
// A row is identified by the address of its first value. The methods of a nil rowOrder do nothing.
type rowOrder map[*table.Value]int

const bytesPerOrderedRow = 32

func (o rowOrder) bytes() int { return bytesPerOrderedRow * len(o) }

func (o rowOrder) note(rows []*merger.Row) {
	if o == nil {
		return
	}
	for _, row := range rows {
		if _, seen := o[&row.Values[0]]; !seen {
			o[&row.Values[0]] = len(o) + 1 // 0 is for a lone first write, folded before triggers were asked about.
		}
	}
}

func (o rowOrder) sort(changes table.Changes) {
	if o == nil {
		return
	}
	for _, rows := range [][]table.Row{changes.Deleted, changes.Changed, changes.Inserted} {
		slices.SortFunc(rows, func(a, b table.Row) int { return cmp.Compare(o[&a[0]], o[&b[0]]) })
	}
}
