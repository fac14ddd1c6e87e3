package apply

import (
	"context"
	"errors"
	"strings"

	"mergeq/internal/crashpoint"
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

	counts      Counts
	rejects     []target.Reject
	rejectBytes int
	rows        []*merger.Row
}

func newFold(store Store, t *table.Table) *fold {
	f := &fold{store: store, table: t, batch: merger.NewBatch(t), tombstones: tombstones{store: store, table: t}}
	for i := range t.Open {
		if t.Open[i].NeedsStored() {
			f.needed = append(f.needed, i)
		}
	}
	return f
}

func (f *fold) bytes() int { return f.batch.Bytes() + f.tombstones.bytes() }

func (f *fold) add(ctx context.Context, writes []*write) error {
	for len(writes) > 0 {
		n := len(writes)
		// A delete that cascades within the table changes rows that only the database can name.
		if f.table.Shape.SelfCascading {
			deleting := writes[0].Op == table.Delete
			for n = 1; n < len(writes) && (writes[n].Op == table.Delete) == deleting; n++ {
			}
			if deleting != f.deleting {
				if err := f.flush(ctx); err != nil {
					return err
				}
			}
			f.deleting = deleting
		}
		if err := f.addAll(ctx, writes[:n]); err != nil {
			return err
		}
		writes = writes[n:]
	}
	return nil
}

// addAll stores and loads again for as long as writes wait for the database's defaults.
func (f *fold) addAll(ctx context.Context, writes []*write) error {
	for {
		if err := f.load(ctx, writes); err != nil {
			return err
		}
		if writes = f.foldLoaded(writes); len(writes) == 0 {
			return nil
		}
		if err := f.flush(ctx); err != nil {
			return err
		}
	}
}

// load sets f.rows to the row of each write, and loads those that the batch has not seen.
func (f *fold) load(ctx context.Context, writes []*write) error {
	var unseen []*merger.Row
	f.rows = f.rows[:0]
	for _, w := range writes {
		row, isUnseen := f.batch.Row(&w.Write)
		if f.rows = append(f.rows, row); isUnseen {
			unseen = append(unseen, row)
		}
	}
	if len(unseen) == 0 {
		return nil
	}
	merger.SortByKey(unseen)
	values := make([]table.Row, len(unseen))
	for i, row := range unseen {
		values[i] = row.Values
	}
	if err := f.store.Load(ctx, f.table, f.needed, values, func(i int) { f.batch.Loaded(unseen[i]) }); err != nil {
		return err
	}
	crashpoint.Reach(crashpoint.AfterLoad)
	return f.tombstones.recall(ctx, unseen)
}

// foldLoaded returns the writes that must wait until their row has been stored.
func (f *fold) foldLoaded(writes []*write) (waiting []*write) {
	stalled := map[*merger.Row]bool{}
	for i, w := range writes {
		row := f.rows[i]
		if len(waiting) > 0 && stalled[row] {
			waiting = append(waiting, w)
			continue
		}
		switch applied, err := f.batch.Fold(row, &w.Write, w.record.Time); {
		case applied:
		case err == nil:
			f.counts.Ignored++
		case errors.Is(err, merger.ErrNeedsDefault):
			stalled[row], waiting = true, append(waiting, w)
		default:
			f.reject(w, err.Error())
		}
	}
	return waiting
}

func (f *fold) reject(w *write, reason string) {
	const overhead = 256
	f.rejects = append(f.rejects, target.Reject{
		Partition: w.record.Partition, Offset: w.record.Offset, Index: w.index,
		QueuedAt: w.record.Time, Write: strings.Clone(w.Text), Error: reason,
	})
	f.rejectBytes += len(w.Text) + len(reason) + overhead
}

// flush stores the rows, and forgets them.
func (f *fold) flush(ctx context.Context) error {
	batch := f.batch
	f.batch = merger.NewBatch(f.table)
	if err := f.tombstones.flush(ctx, batch); err != nil {
		return err
	}
	changes := batch.Changes()
	f.counts.Add(Counts{Rows: RowCounts{int64(len(changes.Inserted)), int64(len(changes.Changed)), int64(len(changes.Deleted))}})
	return f.store.Store(ctx, f.table, changes)
}
