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
	steps  bisection

	// The step being tried folded the first n writes onto before. stalled is set if the next has to wait.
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
	for trails := trailsOf(writes, f.rows); len(trails) > 0; {
		var asked []*trail
		var rows []table.Row
		for _, t := range trails {
			if t.try(f.batch); t.n > 0 && f.batch.Knows(t.row, f.screen.Columns) {
				asked, rows = append(asked, t), append(rows, t.row.Values)
			}
		}
		if err := f.screen.Ask(ctx, rows, func(i int, reason string) { asked[i].refusal = reason }); err != nil {
			return nil, err
		}
		for _, t := range trails {
			waiting = append(waiting, t.conclude(f)...)
		}
		trails = slices.DeleteFunc(trails, func(t *trail) bool { return len(t.writes) == 0 })
	}
	return waiting, nil
}

func trailsOf(writes []*write, rows []*merger.Row) (trails []*trail) {
	byRow := make(map[*merger.Row]*trail, len(writes)/2)
	for i, w := range writes {
		t := byRow[rows[i]]
		if t == nil {
			t = &trail{row: rows[i], steps: bisection{stride: len(writes)}}
			byRow[t.row], trails = t, append(trails, t)
		}
		t.writes = append(t.writes, w)
	}
	return trails
}

func (t *trail) try(batch *merger.Batch) {
	batch.Save(t.row, &t.before)
	t.outcome, t.refusal, t.n = outcome{}, "", 0
	size := t.steps.next(len(t.writes))
	for t.n < size && t.outcome.take(batch, t.row, t.writes[t.n]) {
		t.n++
	}
	t.stalled = t.n < size
}

// conclude keeps or undoes the step, and returns the writes that must wait until the row has been stored.
func (t *trail) conclude(f *fold) (waiting []*write) {
	if t.refusal != "" {
		f.batch.Restore(t.row, &t.before)
		if t.steps.failed(t.n) {
			f.reject(t.writes[0], t.refusal)
			t.writes = t.writes[1:]
		}
		return nil
	}
	f.include(&t.outcome)
	t.steps.passed(t.n)
	if t.writes = t.writes[t.n:]; t.stalled {
		waiting, t.writes = t.writes, nil
	}
	return waiting
}
