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
	for _, w := range writes {
		row := f.batch.Row(&w.Write)
		f.rows = append(f.rows, row)
		if row.LoadStarted() || (f.screen == nil && merger.Overwrites(f.table, &w.Write)) {
			continue
		}
		row.StartLoad()
		wanted = append(wanted, row)
	}
	merger.SortByKey(wanted)
	return wanted
}

// A loading is what one load found.
type loading struct {
	found int
	// bytes is the size of the stored values.
	bytes int
	// dropped is set if they passed the budget and were not all kept. The batch can then only be flushed.
	dropped bool
}

// load locks the rows that exist, and reads some of their columns.
func (f *fold) load(ctx context.Context, rows []*merger.Row, columns []int) (loaded loading, err error) {
	if len(rows) == 0 {
		return loaded, nil
	}
	values := make([]table.Row, len(rows))
	for i, row := range rows {
		row.StartLoad()
		values[i] = row.Values
	}
	err = f.store.Rows.Load(ctx, f.table, columns, values, func(i int) {
		loaded.found++
		for _, column := range columns {
			loaded.bytes += len(values[i][column].S)
		}
		// One row is kept whatever its size, or its write could never be applied.
		if loaded.found > 1 && loaded.bytes > f.budget.loadBytes() {
			loaded.dropped = true
			for _, column := range columns {
				values[i][column] = table.Value{}
			}
		}
		f.batch.Loaded(rows[i])
	})
	if err != nil {
		return loaded, err
	}
	crashpoint.Reach(crashpoint.AfterLoad)
	return loaded, f.tombstones.recall(ctx, rows)
}

// sampleSize is how many overwritten rows stand for the rest.
const sampleSize = 32

// loadOverwritten finds out which of the rows that were only overwritten exist. If most of a
// sample do, it leaves the rest to be presumed: trying to change them is then the cheaper way to tell.
func (f *fold) loadOverwritten(ctx context.Context) error {
	rows := f.batch.Unloaded()
	// A presumed row that is missing is inserted last, and triggers need the rows in order.
	if len(rows) >= 2*sampleSize && f.arrivals == nil {
		sample := make([]*merger.Row, sampleSize)
		for i := range sample {
			sample[i] = rows[i*len(rows)/sampleSize]
		}
		if loaded, err := f.load(ctx, sample, nil); err != nil || loaded.found >= sampleSize*3/4 {
			return err
		}
	}
	_, err := f.load(ctx, slices.DeleteFunc(rows, (*merger.Row).LoadStarted), nil)
	return err
}
