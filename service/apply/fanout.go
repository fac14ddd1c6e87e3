package apply

// A stream's tables are usually independent: storing the rows of one changes no row of another. Each then has a
// rowBuffer, and a write is planned in all that it matches before it is committed in any.
//
// Memory: the buffers share the fold stage's bound. Each loads its portions under an equal part of the budget.

import (
	"context"
	"slices"

	"mergeq/merger"
)

// A tableChooser is the main path's tableWriter for several tables. At the first write it asks the
// database whether they are independent, and then leaves the work to a fanOut or a replayWriter.
type tableChooser struct {
	destination
	chosen tableWriter
}

func (c *tableChooser) add(ctx context.Context, writes []*write) (int, error) {
	if c.chosen == nil {
		independent, err := c.independent(ctx)
		if err != nil {
			return 0, err
		}
		if independent {
			c.chosen = newFanOut(c.destination)
		} else {
			c.chosen = newReplayWriter(c.destination, &bisection{stride: c.budget.chunkWrites()})
		}
	}
	return c.chosen.add(ctx, writes)
}

// independent reports whether the tables' rows can all be loaded before any is stored. They cannot if
// a trigger or a cascading delete may reach from one into another.
func (c *tableChooser) independent(ctx context.Context) (bool, error) {
	for _, index := range c.tables {
		t := c.router.Tables[index]
		if deletes(t) {
			return false, nil
		}
		hasTriggers, err := c.db.hasTriggers(ctx, t)
		if err != nil || hasTriggers {
			return false, err
		}
	}
	return true, nil
}

func (c *tableChooser) flush(ctx context.Context) error {
	if c.chosen == nil {
		return nil
	}
	return c.chosen.flush(ctx)
}

func (c *tableChooser) bytes() int {
	if c.chosen == nil {
		return 0
	}
	return c.chosen.bytes()
}

// A fanOut merges writes to several independent tables in memory until it is flushed.
type fanOut struct {
	destination
	branches []*branch
	// limit is the most writes in a portion. It shrinks when a portion ends early, since the rows
	// of the writes after that were then looked for in vain.
	limit int
}

// A branch is one table of a fanOut.
type branch struct {
	*rowBuffer
	// matching is reused for the writes of a portion that the table gets.
	matching []*write
	// left holds those of them that have not been folded.
	left portion
}

func newFanOut(d destination) *fanOut {
	f := &fanOut{destination: d, limit: d.budget.chunkWrites()}
	part := d
	part.budget.Bytes = d.budget.Bytes / len(d.tables)
	part.reserve = func(int) error { return nil } // loadPortion reserves for all the branches together.
	for _, index := range d.tables {
		f.branches = append(f.branches, &branch{rowBuffer: newRowBuffer(part, index)})
	}
	return f
}

func (f *fanOut) bytes() int {
	total := 0
	for _, b := range f.branches {
		total += b.bytes()
	}
	return total
}

// flush stores the tables in the router's order. If a foreign key needs another, the replay finds it.
func (f *fanOut) flush(ctx context.Context) error {
	for _, b := range f.branches {
		if err := b.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

// add loads and folds one portion of the writes. It ends before a write that must wait
// until a row has been stored, or once the rows have grown too much.
func (f *fanOut) add(ctx context.Context, writes []*write) (int, error) {
	offered := min(f.limit, len(writes))
	writes, err := f.loadPortion(ctx, writes[:offered])
	if err != nil {
		return 0, err
	}
	maxBytes := f.bytes() + f.budget.growthBytes()
	for _, b := range f.branches {
		maxBytes += b.left.growth
	}
	for i, w := range writes {
		if f.bytes() > maxBytes {
			writes = writes[:i]
			break
		}
		if !f.foldWrite(w) {
			f.limit = max(2*i, firstPortion)
			return i, f.flush(ctx)
		}
	}
	// The next portion may be twice this one. After one that ended early, it may be no more than that.
	if len(writes) < offered {
		f.limit = firstPortion
	}
	f.limit = max(f.limit, 2*len(writes))
	return len(writes), nil
}

// loadPortion returns as many of the first writes as every table has prepared its rows for. That may be none.
func (f *fanOut) loadPortion(ctx context.Context, writes []*write) ([]*write, error) {
	growth := 0
	for _, b := range f.branches {
		b.left = portion{}
		b.matching = appendMatching(b.matching[:0], writes, b.index)
		if len(b.matching) == 0 {
			continue
		}
		var err error
		b.left, err = b.loadPortion(ctx, b.matching)
		if err != nil {
			return nil, err
		}
		if loaded := len(b.left.writes); loaded < len(b.matching) {
			writes = writes[:slices.Index(writes, b.matching[loaded])]
		}
		growth += b.left.growth
		if err := f.reserve(f.bytes() + growth); err != nil {
			return nil, err
		}
	}
	return writes, nil
}

// appendMatching appends the writes that the table at an index of their router gets.
func appendMatching(to, writes []*write, index int) []*write {
	for _, w := range writes {
		if w.Writes[index].Matched() {
			to = append(to, w)
		}
	}
	return to
}

// foldWrite folds the portion's next write in all its tables, or rejects it. It returns false if the write must wait.
func (f *fanOut) foldWrite(w *write) bool {
	refusedBy, err := f.planWrite(w)
	if err != nil && mustWait(err) {
		return false
	}
	for _, b := range f.branches {
		row := b.rowOf(w)
		if row == nil {
			continue
		}
		if err == nil {
			b.commitWrite(row, w)
		}
		b.left.writes = b.left.writes[1:]
		b.left.rows = b.left.rows[1:]
	}
	if err != nil {
		f.outcome.reject(w, reasonIn(refusedBy.table, err.Error()))
	} else if !w.hadEffect {
		f.outcome.counts.Ignored++
	}
	return true
}

// planWrite plans a write in all its tables. If one fails, it leaves no plan and returns that table with its error.
func (f *fanOut) planWrite(w *write) (*branch, error) {
	for i, b := range f.branches {
		row := b.rowOf(w)
		if row == nil {
			continue
		}
		if err := b.planWrite(row, w); err != nil {
			for _, planned := range f.branches[:i] {
				planned.batch.Abandon()
			}
			return b, err
		}
	}
	return nil, nil
}

// rowOf returns the row of the portion's next write, or nil if the table does not get that write.
func (b *branch) rowOf(w *write) *merger.Row {
	if len(b.left.writes) == 0 || b.left.writes[0] != w {
		return nil
	}
	return b.left.rows[0]
}
