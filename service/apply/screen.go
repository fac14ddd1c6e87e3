package apply

import (
	"context"
	"slices"

	"mergeq/merger"
	"mergeq/table"
)

// A trail is one row's writes on their way past the table's constraints.
type trail struct {
	row    *merger.Row
	writes []*write
	done   int
	steps  bisection

	// The step being tried folded the next n writes onto before. stalled is set if the next has to wait.
	before  merger.Snapshot
	n       int
	stalled bool
	outcome outcome
	refusal string
}

// foldScreened is foldLoaded for a table whose constraints have refused a row. Those that
// look at one row alone can be asked without storing it, and of all rows at once, so
// every row is bisected in the same round trips and is still stored only once.
func (f *fold) foldScreened(ctx context.Context, writes []*write) (waiting []*write, err error) {
	for trails := f.trails.of(writes, f.rows); len(trails) > 0; {
		asked, rows := make([]*trail, 0, len(trails)), make([]table.Row, 0, len(trails))
		for _, t := range trails {
			if t.try(f); t.n > 0 && f.batch.Knows(t.row, f.screen.Columns) {
				asked, rows = append(asked, t), append(rows, t.row.Values)
			}
		}
		if err := f.screen.Ask(ctx, rows, func(i int, reason string) { asked[i].refusal = reason }); err != nil {
			return nil, err
		}
		for _, t := range trails {
			waiting = append(waiting, t.conclude(f)...)
		}
		trails = slices.DeleteFunc(trails, func(t *trail) bool { return len(t.left()) == 0 })
	}
	return waiting, nil
}

// trails reuses its memory, since there is a trail for every row of every chunk.
type trails struct {
	byRow map[*merger.Row]*trail
	made  []*trail
}

// of returns a trail for each of the writes' rows. They last until the next call.
func (ts *trails) of(writes []*write, rows []*merger.Row) []*trail {
	if clear(ts.byRow); ts.byRow == nil {
		ts.byRow = map[*merger.Row]*trail{}
	}
	for i, w := range writes {
		t := ts.byRow[rows[i]]
		if t == nil {
			if len(ts.byRow) == len(ts.made) {
				ts.made = append(ts.made, new(trail))
			}
			t = ts.made[len(ts.byRow)]
			t.row, t.writes, t.done, t.steps = rows[i], t.writes[:0], 0, bisection{stride: len(writes)}
			ts.byRow[t.row] = t
		}
		t.writes = append(t.writes, w)
	}
	return slices.Clone(ts.made[:len(ts.byRow)])
}

// left returns the writes that have no outcome yet.
func (t *trail) left() []*write { return t.writes[t.done:] }

func (t *trail) try(f *fold) {
	f.batch.Save(t.row, &t.before)
	t.outcome, t.refusal, t.n = outcome{}, "", 0
	size := t.steps.next(len(t.left()))
	for t.n < size && f.foldWrite(t.row, t.left()[t.n], &t.outcome) {
		t.n++
	}
	t.stalled = t.n < size
}

// conclude keeps or undoes the step, and returns the writes that must wait until the row has been stored.
func (t *trail) conclude(f *fold) (waiting []*write) {
	if t.refusal != "" {
		f.batch.Restore(t.row, &t.before)
		if t.steps.failed(t.n) {
			f.reject(t.left()[0], t.refusal)
			t.done++
		}
		return nil
	}
	f.include(&t.outcome)
	t.steps.passed(t.n)
	if t.done += t.n; t.stalled {
		waiting, t.done = t.left(), len(t.writes)
	}
	return waiting
}
