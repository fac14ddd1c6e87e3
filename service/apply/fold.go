package apply

import (
	"context"
	"math"
	"slices"

	"mergeq/merger"
	"mergeq/table"
	"mergeq/target"
)

// A fold merges writes in memory until it is flushed.
type fold struct {
	store Store
	table *table.Table
	batch *merger.Batch
	// needed lists the columns whose stored values the rules use.
	needed     []int
	tombstones tombstones
	// deleting is set if the last write was a delete.
	deleting bool
	// portion is the most writes whose rows are loaded at once.
	portion int
	// maxBytes is the memory from which rows are stored early, and spilled is set once that has happened.
	maxBytes int
	spilled  bool

	// screen, if set, is asked about each row as it is folded.
	screen *target.Screen
	trails trails

	outcome
	rows []*merger.Row
}

// firstPortion is for a table whose stored values may be far larger than the writes to them.
const firstPortion = 64

func newFold(store Store, job *Job, screen *target.Screen) *fold {
	t := job.Table
	f := &fold{
		store: store, table: t, batch: merger.NewBatch(t), tombstones: tombstones{store: store, table: t},
		portion: math.MaxInt, maxBytes: job.Budget.Bytes, screen: screen,
	}
	for i := range t.Open {
		if c := &t.Open[i]; c.NeedsStored() || screen != nil && !c.IsKey && slices.Contains(screen.Columns, i) {
			f.needed = append(f.needed, i)
			if c.Type == table.JSON || c.Type == table.Text || c.Type == table.Bytes {
				f.portion = firstPortion
			}
		}
	}
	return f
}

func (f *fold) bytes() int { return f.batch.Bytes() + f.tombstones.bytes() }

func (f *fold) add(ctx context.Context, writes []*write) error {
	for len(writes) > 0 {
		n, err := f.makeRoom(ctx, writes)
		if err != nil {
			return err
		}
		before := f.bytes()
		if err := f.addAll(ctx, writes[:n]); err != nil {
			return err
		}
		if n == f.portion && f.bytes()-before < f.maxBytes/32 {
			f.portion *= 4
		}
		writes = writes[n:]
	}
	return nil
}

// makeRoom flushes if the next write cannot join the batch, and returns how many writes can go in together.
func (f *fold) makeRoom(ctx context.Context, writes []*write) (n int, err error) {
	n, full, turns := min(f.portion, len(writes)), f.bytes() > f.maxBytes, false
	// A delete that cascades within the table changes rows that only the database can name,
	// so deletes never share a batch with other writes.
	if f.table.Shape.SelfCascading {
		deleting := writes[0].Op == table.Delete
		turns, f.deleting = deleting != f.deleting, deleting
		if other := slices.IndexFunc(writes[:n], func(w *write) bool { return (w.Op == table.Delete) != deleting }); other >= 0 {
			n = other
		}
	}
	if f.spilled = f.spilled || full; full || turns {
		err = f.flush(ctx)
	}
	return n, err
}

// addAll stores and loads again for as long as writes wait for the database's defaults.
func (f *fold) addAll(ctx context.Context, writes []*write) error {
	for {
		if _, err := f.load(ctx, f.findRows(writes)); err != nil {
			return err
		}
		var err error
		if f.screen == nil {
			writes = f.foldLoaded(writes)
		} else {
			writes, err = f.foldScreened(ctx, writes)
		}
		if len(writes) == 0 {
			return err
		}
		if err := f.flush(ctx); err != nil {
			return err
		}
	}
}

// foldLoaded returns the writes that must wait until their row has been stored.
func (f *fold) foldLoaded(writes []*write) (waiting []*write) {
	stalled := map[*merger.Row]bool{}
	for i, w := range writes {
		f.batch.WarmRows(f.rows, i)
		if row := f.rows[i]; len(waiting) > 0 && stalled[row] || !f.take(f.batch, row, w) {
			stalled[row], waiting = true, append(waiting, w)
		}
	}
	return waiting
}

// flush stores the rows, and forgets them.
func (f *fold) flush(ctx context.Context) error {
	if err := f.loadOverwritten(ctx); err != nil {
		return err
	}
	batch := f.batch
	f.batch = merger.NewBatch(f.table)
	if err := f.tombstones.flush(ctx, batch); err != nil {
		return err
	}
	stored, err := f.store.Store(ctx, f.table, batch.Changes())
	f.counts.Add(Counts{Rows: stored})
	return err
}
