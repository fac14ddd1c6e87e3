package apply

import (
	"context"
	"slices"

	"mergeq/internal/crashpoint"
	"mergeq/merger"
	"mergeq/table"
)

// findRows sets f.rows to the row of each write, and returns those that must be loaded first, in key order.
// A row that is only overwritten is looked for in the flush, unless a screen needs its other columns.
func (f *fold) findRows(writes []*write) (wanted []*merger.Row) {
	f.rows = f.rows[:0]
	for some := range slices.Chunk(writes, table.WarmSize) {
		var keys [table.WarmSize]string
		for i, w := range some {
			keys[i] = w.Key
		}
		f.batch.WarmKeys(keys[:len(some)])
		for _, w := range some {
			row := f.batch.Row(&w.Write)
			if f.rows = append(f.rows, row); row.Asked() || f.screen == nil && merger.Overwrites(f.table, &w.Write) {
				continue
			}
			row.Ask()
			wanted = append(wanted, row)
		}
	}
	merger.SortByKey(wanted)
	return wanted
}

// load locks the rows that exist, and reads what the rules need of them.
func (f *fold) load(ctx context.Context, rows []*merger.Row) (found int, err error) {
	if len(rows) == 0 {
		return 0, nil
	}
	values := make([]table.Row, len(rows))
	for i, row := range rows {
		row.Ask()
		values[i] = row.Values
	}
	err = f.store.Load(ctx, f.table, f.needed, values, func(i int) {
		f.batch.Loaded(rows[i])
		found++
	})
	if err != nil {
		return 0, err
	}
	crashpoint.Reach(crashpoint.AfterLoad)
	return found, f.tombstones.recall(ctx, rows)
}

// sampleSize is how many overwritten rows stand for the rest.
const sampleSize = 32

// loadOverwritten finds out which of the rows that were only overwritten exist. If most of a
// sample do, it leaves the rest to be presumed: trying to change them is then the cheaper way to tell.
func (f *fold) loadOverwritten(ctx context.Context) error {
	rows := f.batch.Unasked()
	if len(rows) >= 2*sampleSize {
		sample := make([]*merger.Row, sampleSize)
		for i := range sample {
			sample[i] = rows[i*len(rows)/sampleSize]
		}
		if found, err := f.load(ctx, sample); err != nil || found >= sampleSize*3/4 {
			return err
		}
	}
	_, err := f.load(ctx, slices.DeleteFunc(rows, (*merger.Row).Asked))
	return err
}
