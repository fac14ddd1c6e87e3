package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"mergeq/database"
	"mergeq/merger"
	"mergeq/table"
)

// A fold merges writes to one table in memory until it is flushed.
type fold struct {
	store  Database
	table  *table.Table
	budget Budget
	// reserve makes sure that there is memory for so many bytes of rows.
	reserve func(rowBytes int) error

	batch *merger.Batch
	// needed lists the columns whose stored values the rules use.
	needed     []int
	tombstones tombstones
	// writes is how many writes the batch has been given. If that is more than its rows, some were merged.
	writes int
	// hidesRows is set if row-level security may hide a row, so that one that is not found may exist all the same.
	hidesRows bool
	// arrivals is nil unless the table has triggers.
	arrivals rowOrder
	// deleting is set if the last write was a delete.
	deleting bool
	// portion is the most writes whose rows are loaded at once. It never grows past maxPortion.
	portion, maxPortion int

	// screen, if set, is asked about each row as it is folded.
	screen *database.ConstraintCheck
	trails trails

	outcome
	rows []*merger.Row
}

// A table whose stored values may be far larger than the writes to them is loaded in
// portions that start small, and grow while the values turn out to be small.
const firstPortion, largestPortion = 16, 1024

func (p *pass) newFold(t *table.Table) *fold {
	f := &fold{
		store: p.store, table: t, budget: p.job.Budget, reserve: p.reserve,
		batch: merger.NewBatch(t), tombstones: tombstones{store: p.store, table: t},
	}
	if t == p.job.Table {
		f.screen = p.screen
	}
	// A row has room for every column, however short the write to it is.
	const rowOverhead, columnBytes = 112, 33
	f.maxPortion = max(f.budget.Bytes/4/(rowOverhead+columnBytes*len(t.Open)), 1)
	f.portion = f.maxPortion
	for i := range t.Open {
		c := &t.Open[i]
		screened := f.screen != nil && !c.IsKey && slices.Contains(f.screen.Columns, i)
		if !c.NeedsStored() && !screened {
			continue
		}
		f.needed = append(f.needed, i)
		if c.Type == table.JSON || c.Type == table.Text || c.Type == table.Bytes {
			f.portion, f.maxPortion = min(f.portion, firstPortion), min(f.maxPortion, largestPortion)
		}
	}
	return f
}

func (f *fold) bytes() int {
	return f.batch.Bytes() + f.tombstones.bytes() + f.arrivals.bytes() + f.rejectBytes
}

// add folds one portion of the writes, and returns how many that was. It is none if their
// rows were too large to load together, and then the next portion is smaller.
func (f *fold) add(ctx context.Context, writes []*write) (int, error) {
	writes, err := f.separateDeletes(ctx, writes[:min(f.portion, len(writes))])
	if err != nil {
		return 0, err
	}
	f.writes += len(writes)
	if err := f.askAboutInterference(ctx); err != nil {
		return 0, err
	}
	wanted := f.findRows(writes)
	f.arrivals.note(f.rows)
	loaded, err := f.load(ctx, wanted, f.needed)
	if err != nil {
		return 0, err
	}
	if loaded.dropped {
		f.portion = max(len(writes)*f.budget.loadBytes()/loaded.bytes/2, 1)
		return 0, f.flush(ctx)
	}
	if len(writes) == f.portion && loaded.bytes < f.budget.loadBytes()/4 {
		f.portion = min(4*f.portion, f.maxPortion)
	}
	if err := f.reserve(f.bytes() + documentFactor*loaded.bytes); err != nil {
		return 0, err
	}
	return len(writes), f.foldAll(ctx, writes)
}

// separateDeletes returns the first writes that may join the batch, after storing it if none may.
// A delete that cascades within the table changes rows that only the database can name, so in
// such a table deletes never share a batch with other writes.
func (f *fold) separateDeletes(ctx context.Context, writes []*write) ([]*write, error) {
	if !f.table.Shape.SelfCascading {
		return writes, nil
	}
	deleting := writes[0].Op == table.Delete
	if other := slices.IndexFunc(writes, func(w *write) bool { return (w.Op == table.Delete) != deleting }); other >= 0 {
		writes = writes[:other]
	}
	if deleting == f.deleting {
		return writes, nil
	}
	f.deleting = deleting
	return writes, f.flush(ctx)
}

// foldAll folds writes whose rows are loaded. Those that merge into a default that only the
// database can compute wait until their row has been stored, and are then added again.
func (f *fold) foldAll(ctx context.Context, writes []*write) (err error) {
	var waiting []*write
	if f.screen == nil {
		waiting = f.foldLoaded(writes)
	} else {
		waiting, err = f.foldScreened(ctx, writes)
	}
	if len(waiting) == 0 {
		return err
	}
	if err := f.flush(ctx); err != nil {
		return err
	}
	return f.addAll(ctx, waiting)
}

// addAll folds all the writes, and stores the rows whenever they fill the memory.
func (f *fold) addAll(ctx context.Context, writes []*write) error {
	for len(writes) > 0 {
		if f.batch.Bytes() > f.budget.Bytes {
			if err := f.flush(ctx); err != nil {
				return err
			}
		}
		n, err := f.add(ctx, writes)
		if err != nil {
			return err
		}
		writes = writes[n:]
	}
	return nil
}

// foldLoaded returns the writes that must wait until their row has been stored.
func (f *fold) foldLoaded(writes []*write) (waiting []*write) {
	stalled := map[*merger.Row]bool{}
	for i, w := range writes {
		if row := f.rows[i]; len(waiting) > 0 && stalled[row] || !f.foldWrite(row, w, &f.outcome) {
			stalled[row], waiting = true, append(waiting, w)
		}
	}
	return waiting
}

// flush stores the rows, and forgets them. If a trigger skips a row and any writes were merged,
// it fails so that they are replayed: the trigger might have let some of them through.
func (f *fold) flush(ctx context.Context) error {
	if err := f.loadOverwritten(ctx); err != nil {
		return err
	}
	batch, merged := f.batch, f.writes > f.batch.Len()
	f.batch, f.writes = merger.NewBatch(f.table), 0
	changes := batch.Changes()
	f.arrivals.sort(changes)
	clear(f.arrivals)

	stored, err := f.store.Rows.Store(ctx, f.table, changes)
	f.counts.Add(Counts{Rows: stored})
	if errors.Is(err, database.ErrSkipped) && !merged {
		return f.acceptSkipped(ctx, batch, changes.Counts(), stored)
	}
	if err != nil && !errors.Is(err, database.ErrMismatch) {
		return err
	}
	// A replay lets the mismatch of a single write stand, so its delete must be remembered.
	return cmp.Or(f.tombstones.flush(ctx, batch), err)
}
