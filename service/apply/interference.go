package apply

import (
	"cmp"
	"context"
	"slices"

	"mergeq/database"
	"mergeq/merger"
	"mergeq/table"
)

// askAboutInterference finds out whether policies or triggers take part in the table's statements.
// The store asks the database only once in a transaction.
func (f *fold) askAboutInterference(ctx context.Context) (err error) {
	f.hidesRows, err = f.store.hidesRows(ctx, f.table)
	if err != nil {
		return err
	}
	// One write has no order to keep, and rows without a key stay in order anyway.
	if f.arrivals != nil || f.writes == 1 || len(f.table.Key) == 0 {
		return nil
	}
	hasTriggers, err := f.store.hasTriggers(ctx, f.table)
	if hasTriggers {
		f.arrivals = rowOrder{}
	}
	return err
}

// A rowOrder numbers a batch's rows in the order of their first writes. A table with triggers is stored
// in that order rather than by key, so that a child's trigger finds the parent that was written before it.
// A row is identified by the address of its first value. The methods of a nil rowOrder do nothing.
type rowOrder map[*table.Value]int

func (o rowOrder) bytes() int { return 32 * len(o) }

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

// acceptSkipped ends the flush of a batch that has one write for each row, of which triggers skipped
// some. Those count as ignored. A versioned delete that was skipped must leave no tombstone, which
// would hold off later writes to a row that is still there. Only a batch of one row shows which delete
// that was, so a larger one fails, to be replayed.
func (f *fold) acceptSkipped(ctx context.Context, batch *merger.Batch, planned, stored table.RowCounts) error {
	skippedTombstone := stored.Deleted < planned.Deleted && f.table.VersionColumn != table.None
	if skippedTombstone && batch.Len() > 1 {
		return database.ErrSkipped
	}
	f.counts.Ignored += planned.Total() - stored.Total()
	if skippedTombstone {
		return nil
	}
	return f.tombstones.flush(ctx, batch)
}
