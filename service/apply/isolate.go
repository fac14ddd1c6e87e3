package apply

// The isolate stage runs only after the database has refused a batch's merged rows. It finds the writes to blame, so
// that they become rejects and the others are applied. Each of its two ways is a tableWriter for another pass:
//
//   - A checkingWriter merges as usual, but has the database evaluate the table's constraints on the merged rows without
//     storing them. It is fast, and finds only what is wrong with a row's own values.
//     It is for a job with one table.
//   - A replayWriter stores the writes in order, a step at a time, each under a savepoint that covers all
//     the tables (turns.go). It finds anything.
//
// Both halve a step that fails, so a write is blamed only when it fails alone.
//
// Memory: both keep to the fold stage's bound. A checkingWriter also holds a snapshot of each row of one portion,
// which counts among the batch's bytes. A replayWriter holds the rows of one step, and none between steps.

import (
	"context"
	"errors"
	"slices"

	"mergeq/database"
	"mergeq/merger"
	"mergeq/table"
)

// isolate applies a job again after a pass was refused and undone. It returns the last pass that it ran, with its error.
func isolate(ctx context.Context, p *pass, err error) (*pass, error) {
	refusal, ok := errors.AsType[*database.Refusal](err)
	if ok && refusal.Fault == database.OwnValues {
		p, err = isolateByCheck(ctx, p, err)
	}
	if !database.IsRowFault(err) {
		return p, err
	}
	// Each step of a replay has its own savepoint, and nothing is left to try after it.
	p = p.again(replayWrites(p.job))
	return p, p.applySource(ctx)
}

// isolateByCheck runs a pass with constraint checks. If the job has several tables,
// or the database offers no checks, it returns the refused pass and its error.
func isolateByCheck(ctx context.Context, refused *pass, refusal error) (*pass, error) {
	router := refused.job.Router
	tables := refused.job.tablesOf(router)
	if len(tables) != 1 {
		return refused, refusal
	}
	checked := router.Tables[tables[0]]
	check, err := refused.db.constraintCheck(ctx, checked)
	if err != nil {
		return refused, err
	}
	if check == nil {
		return refused, refusal
	}
	p := refused.again(checkWrites(checked, check))
	return p, p.db.try(ctx, func() error { return p.applySource(ctx) })
}

// checkWrites returns the strategy that checks the constraints of a table's rows as it merges them.
func checkWrites(checked *table.Table, check *database.ConstraintCheck) strategy {
	return func(d destination) tableWriter {
		if d.router.Tables[d.tables[0]] != checked {
			return mergeWrites(d) // The check does not fit an earlier definition's columns.
		}
		buffer := newRowBuffer(d, d.tables[0])
		buffer.alwaysLoad(check.Columns)
		return &checkingWriter{rowBuffer: buffer, check: check, byRow: map[*merger.Row]*rowSearch{}}
	}
}

// A checkingWriter is a rowBuffer that keeps out the writes that would break a constraint of their own row. Such a constraint
// can be checked for all rows at once, so every row is bisected in the same round trips, and is still stored only once.
type checkingWriter struct {
	*rowBuffer
	check *database.ConstraintCheck

	// byRow holds the search of each row of the present portion.
	byRow map[*merger.Row]*rowSearch
	// searches are reused for each portion, since there is one for every row.
	searches []*rowSearch
}

// A rowSearch looks among one row's writes for those that break a constraint.
type rowSearch struct {
	row    *merger.Row
	writes []*write
	// done counts the writes that have been folded for good, rejected or left to wait.
	done  int
	sizes bisection
	// before is the row as it was before the step.
	before merger.Snapshot
	step   checkStep
}

// A checkStep is the next writes of a rowSearch, folded on trial.
type checkStep struct {
	folded  int
	outcome outcome
	// nextWaits is set if the write after them must wait until the row has been stored.
	nextWaits bool
	// refusal is why the database would refuse the row, or empty.
	refusal string
}

func (s *rowSearch) left() []*write { return s.writes[s.done:] }

func (c *checkingWriter) add(ctx context.Context, writes []*write) (int, error) {
	p, err := c.loadPortion(ctx, writes[:min(c.portionSize, len(writes))]) // Each write's row may be copied.
	if err != nil {
		return 0, err
	}
	var waiting []*write
	searches := c.startSearches(p)
	for len(searches) > 0 {
		for _, s := range searches {
			c.foldStep(s)
		}
		if err := c.checkSteps(ctx, searches); err != nil {
			return 0, err
		}
		for _, s := range searches {
			waiting = append(waiting, c.keepOrUndoStep(s)...)
		}
		searches = slices.DeleteFunc(searches, func(s *rowSearch) bool { return len(s.left()) == 0 })
	}
	return len(p.writes), addAfterFlush(ctx, c, c.budget, waiting)
}

// startSearches returns a search for each of a portion's rows. They are valid until the next call.
func (c *checkingWriter) startSearches(p portion) []*rowSearch {
	clear(c.byRow)
	for i, w := range p.writes {
		s := c.byRow[p.rows[i]]
		if s == nil {
			used := len(c.byRow)
			if used == len(c.searches) {
				c.searches = append(c.searches, new(rowSearch))
			}
			s = c.searches[used]
			s.row = p.rows[i]
			s.writes = s.writes[:0]
			s.done = 0
			s.sizes = bisection{stride: len(p.writes)}
			c.byRow[s.row] = s
		}
		s.writes = append(s.writes, w)
	}
	return slices.Clone(c.searches[:len(c.byRow)])
}

// foldStep saves a row, and folds its next writes onto it.
func (c *checkingWriter) foldStep(s *rowSearch) {
	c.batch.Save(s.row, &s.before)
	s.step = checkStep{}
	size := s.sizes.next(len(s.left()))
	for _, w := range s.left()[:size] {
		if !c.foldWrite(s.row, w, &s.step.outcome) {
			s.step.nextWaits = true
			return
		}
		s.step.folded++
	}
}

// checkSteps sets the refusal of each step whose row breaks a constraint. A row that is deleted,
// or has a default that only the database can compute, cannot be checked and so passes.
func (c *checkingWriter) checkSteps(ctx context.Context, searches []*rowSearch) error {
	checked := make([]*rowSearch, 0, len(searches))
	rows := make([]table.Row, 0, len(searches))
	for _, s := range searches {
		if s.step.folded > 0 && c.batch.Knows(s.row, c.check.Columns) {
			checked = append(checked, s)
			rows = append(rows, s.row.Values)
		}
	}
	return c.check.Ask(ctx, rows, func(i int, reason string) { checked[i].step.refusal = reason })
}

// keepOrUndoStep ends a step, and returns the writes that must wait until the row has been stored.
func (c *checkingWriter) keepOrUndoStep(s *rowSearch) (waiting []*write) {
	if s.step.refusal != "" {
		c.batch.Restore(s.row, &s.before)
		if alone := s.sizes.failed(s.step.folded); alone {
			c.outcome.reject(s.left()[0], reasonIn(c.table, s.step.refusal))
			s.done++
		}
		return nil
	}
	c.outcome.include(&s.step.outcome)
	s.sizes.passed(s.step.folded)
	s.done += s.step.folded
	if s.step.nextWaits {
		waiting = s.left()
		s.done = len(s.writes)
	}
	return waiting
}

// replayWrites returns the strategy that stores writes in order.
func replayWrites(job *Job) strategy {
	// What is learned about the spacing of bad writes holds across a change of definition.
	sizes := &bisection{stride: job.Budget.chunkWrites()}
	return func(d destination) tableWriter { return newReplayWriter(d, sizes) }
}

// A replayWriter merges and stores one step of writes at a time, and undoes a step that the database refuses.
type replayWriter struct {
	turnTaker
	sizes *bisection
}

func newReplayWriter(d destination, sizes *bisection) *replayWriter {
	return &replayWriter{turnTaker: newTurnTaker(d), sizes: sizes}
}

// A replayWriter leaves no rows in memory.
func (*replayWriter) flush(context.Context) error { return nil }
func (*replayWriter) bytes() int                  { return 0 }

func (r *replayWriter) add(ctx context.Context, writes []*write) (int, error) {
	size := r.stepLength(writes[:r.sizes.next(len(writes))])
	err := r.storeStep(ctx, writes[:size])
	if err == nil {
		r.sizes.passed(size)
		return size, nil
	}
	if !database.IsRowFault(err) {
		return 0, err
	}
	if alone := r.sizes.failed(size); alone {
		return 1, r.blame(ctx, writes[0], err)
	}
	return 0, nil
}

// blame rejects a write that failed alone. Its error is a refusal, since storeStep lets a lone mismatch stand.
func (r *replayWriter) blame(ctx context.Context, w *write, err error) error {
	refusal, refused := errors.AsType[*tableRefusal](err)
	if refused && refusal.Fault == database.Uniqueness {
		// The application may have inserted the row between the load and the store, so the write gets a second try.
		err = r.storeStep(ctx, []*write{w})
		refusal, refused = errors.AsType[*tableRefusal](err)
	}
	if !refused {
		return err
	}
	if refusal.Fault == database.ForeignKey && w.record.Time.After(r.rejectOrphansUntil) {
		return &ForeignKeyError{
			Partition: w.record.Partition,
			Offset:    w.record.Offset,
			Time:      w.record.Time,
			Deletes:   w.Writes[refusal.index].Op == table.Delete,
			Target:    r.router.Tables[refusal.index].Shape.QuotedName,
		}
	}
	r.outcome.reject(w, refusal.Reason)
	return nil
}

// A bisection chooses how many writes to try in each step, when a few of them will fail. A step that fails is halved,
// so a write is blamed only when it fails alone, after all those before it have been dealt with.
type bisection struct {
	// stride is the size of a step while no failure is being narrowed down.
	stride int
	// suspects is how many of the next writes are known to fail together, or 0.
	suspects int
	// clean is how many writes have passed since the last one was blamed.
	clean int
}

// next returns how many of the writes that are left to try together.
func (b *bisection) next(left int) int {
	if b.suspects > 0 {
		return min((b.suspects+1)/2, left)
	}
	return min(b.stride, left)
}

// passed notes that a step of n writes succeeded.
func (b *bisection) passed(n int) {
	b.clean += n
	if b.suspects == 0 {
		b.stride = max(b.stride, 2*n)
		return
	}
	b.suspects -= n
	if b.suspects == 0 {
		// These writes failed together, and yet each half passed. The next may well do the same, and going back to long
		// steps each time would take quadratic time.
		*b = bisection{stride: b.clean/2 + 2}
	}
}

// failed notes that a step of n writes failed. It reports whether that was a single write, which is then to blame.
func (b *bisection) failed(n int) (alone bool) {
	if n > 1 {
		b.suspects = n
		return false
	}
	// The next bad write is likely to be about as far off as this one was.
	*b = bisection{stride: b.clean/2 + 1}
	return true
}
