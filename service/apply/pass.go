package apply

import (
	"context"
	"errors"
	"time"

	"mergeq/database"
	"mergeq/service/checkpoint"
	"mergeq/table"
)

// A tableWriter takes writes to their tables. It is all that a pass knows of folding, storing and isolating.
type tableWriter interface {
	// add applies some of the first writes, and returns how many. That may be none, and then the next call
	// tries fewer. It keeps no write, and may leave their rows in memory.
	add(ctx context.Context, writes []*write) (int, error)
	// flush stores the rows that are in memory.
	flush(ctx context.Context) error
	// bytes returns the memory of those rows.
	bytes() int
}

// A destination is some of a stream's tables, with what a tableWriter needs of its pass.
type destination struct {
	router *table.Router
	// tables holds the indexes in router.Tables of those to write to.
	tables []int
	db     Database
	budget Budget
	// rejectOrphansUntil is Job.RejectOrphansUntil.
	rejectOrphansUntil time.Time
	// reserve makes sure that there is memory for so many bytes of rows.
	reserve func(rowBytes int) error
	// outcome takes the counts of rows and of ignored writes, and the rejects.
	outcome *outcome
}

// A strategy makes the tableWriter for a destination. The main path's is mergeWrites, and isolate.go has two more.
type strategy func(destination) tableWriter

// A pass is one reading of a job's source. It holds what belongs to the stream, and keeps to the job's budget.
type pass struct {
	db    Database
	job   *Job
	clock *clock

	// limit is the most writes to take, or 0 for no limit.
	limit int
	// attempted counts the writes of the chunks begun, and attemptedBefore those of the pass that was refused.
	attempted, attemptedBefore int
	// due is when the pass should take no more writes. It is zero before the first, and if there is no time limit.
	due time.Time
	// workingBytes is the memory that the present chunk needs besides the rows.
	workingBytes int

	dedup deduplicator
	// outcome holds the counts so far, and the rejects that have not been stored.
	outcome outcome
	listed  rejectList
	last    map[int]Applied
	// storedTwice becomes Result.StoredTwice.
	storedTwice map[int][]int64
	// finished is set once the source has ended.
	finished bool

	strategy strategy
	// router is the one that the latest chunk was read under, and writer takes its writes.
	router *table.Router
	writer tableWriter
	// toApply is reused for each chunk's writes that go to the writer.
	toApply []*write
}

func newPass(db Database, job *Job, clock *clock, strategy strategy) *pass {
	p := &pass{
		db:       db,
		job:      job,
		clock:    clock,
		limit:    job.Budget.Writes,
		dedup:    newDeduplicator(db.Dedup, job),
		last:     map[int]Applied{},
		strategy: strategy,
	}
	p.useRouter(job.Router)
	return p
}

// again returns a pass that starts over after the database refused p. Unless the job cannot be split, it takes no more
// writes than p attempted. The later writes are left to the next job, which merges them on the fast path.
func (p *pass) again(strategy strategy) *pass {
	next := newPass(p.db, p.job, p.clock, strategy)
	next.attemptedBefore = p.attempted
	if !p.job.Budget.StoreWhenFull && !p.finished {
		next.limit = p.attempted
	}
	return next
}

func (p *pass) useRouter(router *table.Router) {
	p.router = router
	p.writer = p.strategy(destination{
		router: router, tables: p.job.tablesOf(router), db: p.db, budget: p.job.Budget,
		rejectOrphansUntil: p.job.RejectOrphansUntil, reserve: p.reserve, outcome: &p.outcome,
	})
}

// applySource applies the source until that or the budget ends, and stores all that is left in memory.
func (p *pass) applySource(ctx context.Context) error {
	chunks := startDecoding(ctx, p.job, p.clock)
	defer chunks.stop()
	if err := p.applyChunks(ctx, chunks); err != nil {
		return err
	}
	if err := p.storeRowsAndRejects(ctx); err != nil {
		return err
	}
	return p.dedup.flush(ctx)
}

func (p *pass) applyChunks(ctx context.Context, chunks *chunkReader) error {
	for {
		c, err := chunks.next(ctx, p.due)
		if errors.Is(err, errSourceLate) {
			return nil // A slow queue ends the batch, and does not prolong its locks.
		}
		if err != nil {
			return err
		}
		if c == nil {
			p.finished = true
			return nil
		}
		// The budget is checked only once the next chunk has come. Otherwise a job
		// whose budget ends with its source could not tell that it has finished.
		if p.budgetSpent() {
			return nil
		}
		whole, err := p.applyChunk(ctx, c)
		if err != nil || !whole {
			return err
		}
	}
}

// applyChunk takes a decoded chunk through the stages while the budget lasts, and reports whether that was all of it.
func (p *pass) applyChunk(ctx context.Context, c *chunk) (whole bool, err error) {
	if p.attempted == 0 {
		p.due = p.clock.beginPass()
	}

	// 1. Finish the keys, and reserve memory. If there is none, ending the job here keeps the work done so far.
	if err := collateChunk(ctx, p.db.Collator, p.job, c); err != nil {
		p.attempted += p.writesWithinLimit(c) // If it ran out of time, the next job must be smaller than this.
		return false, err
	}
	p.workingBytes = c.workingBytes()
	if err := p.reserve(p.writer.bytes()); err != nil {
		if p.outcome.counts.Writes > 0 && !p.job.Budget.StoreWhenFull {
			return false, nil
		}
		return false, err
	}

	// 2. Rows that were merged under one definition are stored before any write is read under another.
	if c.router != p.router {
		if err := p.storeRowsAndRejects(ctx); err != nil {
			return false, err
		}
		p.useRouter(c.router)
	}

	// 3. Give their verdicts to the records that start in the chunk, and to its writes.
	end := p.writesWithinLimit(c)
	p.attempted += end
	if err := p.dedup.claim(ctx, c); err != nil {
		return false, err
	}

	// 4. Fold the writes that are new and valid.
	end, err = p.applyWrites(ctx, c, end)
	if err != nil {
		return false, err
	}

	// 5. Account for the writes that were taken. The others are left for the next job to claim.
	p.count(c, end)
	p.notePositions(c, end)
	if end < len(c.writes) {
		p.dedup.unclaimFrom(c, end)
		return false, nil
	}
	return true, p.makeRoom(ctx)
}

// writesWithinLimit returns how many of a chunk's writes the pass may still take.
func (p *pass) writesWithinLimit(c *chunk) int {
	if p.limit == 0 {
		return len(c.writes)
	}
	return min(len(c.writes), p.limit-p.attempted)
}

// applyWrites gives the writer those of the writes before end that are new and valid, and match a table.
// It returns end, or the index of the first write that the budget left no room for.
func (p *pass) applyWrites(ctx context.Context, c *chunk, end int) (int, error) {
	p.toApply = p.toApply[:0]
	for i := range end {
		w := &c.writes[i]
		if w.isToFold() {
			p.toApply = append(p.toApply, w)
		}
	}

	left := p.toApply
	for len(left) > 0 {
		n, err := p.writer.add(ctx, left)
		if err != nil {
			return 0, err
		}
		left = left[n:]
		if n == 0 || len(left) == 0 {
			continue // The budget ends a job only after some progress, and is checked anyway between chunks.
		}
		if p.outOfRoom() {
			return c.indexOf(left[0]), nil
		}
		if p.memoryFull() { // Only a job with StoreWhenFull gets here with its memory full.
			if err := p.storeRowsAndRejects(ctx); err != nil {
				return 0, err
			}
		}
	}
	return end, nil
}

// count counts the writes before end, and rejects those that could not go to the writer.
func (p *pass) count(c *chunk, end int) {
	p.outcome.counts.Writes += int64(end)
	for i := range end {
		if !c.continues(i) {
			p.outcome.counts.Records++
		}
		w := &c.writes[i]
		if w.otherRow {
			continue
		}
		switch {
		case w.isDuplicate():
			p.outcome.counts.Duplicates++
			p.noteStoredTwice(w)
		case w.invalid != nil:
			p.outcome.reject(w, w.invalid.Detail())
		case w.record.verdict == database.KeyReused && p.job.fill != nil:
			p.outcome.counts.Duplicates++ // It has no outcome, so the stream dropped it as a copy.
		case w.record.verdict == database.KeyReused:
			p.outcome.reject(w, "its Idempotency-Key came earlier with other writes")
		case !w.matched:
			p.outcome.counts.Ignored++
		}
	}
}

// notePositions moves each partition's position to its last write before end.
func (p *pass) notePositions(c *chunk, end int) {
	for i := range end {
		w := &c.writes[i]
		r := w.record
		if i+1 < end && c.writes[i+1].record.Partition == r.Partition {
			continue // Only the last of a partition's consecutive writes matters.
		}
		last, ok := p.last[r.Partition]
		if !ok || last.Offset != r.Offset { // A record of many chunks is hashed only once.
			last = Applied{Mark: *checkpoint.MarkOf(r.Record), Sequence: r.Sequence, Untimed: !r.HasTrustedTime()}
		}
		last.Partial = database.Partial{}
		if c.continues(i) {
			last.Partial = database.Partial{Writes: w.index + 1, Verdict: r.verdict}
		}
		p.last[r.Partition] = last
	}
}

// makeRoom stores what has filled the memory between two chunks, unless the pass is about to end anyway.
func (p *pass) makeRoom(ctx context.Context) error {
	// Rows are worth keeping in memory, since later writes merge into them. Ids and keys are not, so they are stored
	// early, and never end a pass.
	keyBytes := p.dedup.bytes()
	if keyBytes > p.job.Budget.keyBytes() && keyBytes+p.heldBytes() >= p.job.Budget.Bytes {
		if err := p.dedup.flush(ctx); err != nil {
			return err
		}
	}
	if p.memoryFull() && p.job.Budget.StoreWhenFull {
		return p.storeRowsAndRejects(ctx)
	}
	return nil
}

func (p *pass) storeRowsAndRejects(ctx context.Context) error {
	if err := p.writer.flush(ctx); err != nil {
		return err
	}
	rejects := p.outcome.takeRejects()
	if p.job.fill != nil {
		for i := range rejects {
			rejects[i].Table = p.job.fill.Table
		}
	}
	if err := p.db.Ledger.AddRejects(ctx, rejects); err != nil {
		return err
	}
	p.outcome.counts.Rejected += int64(len(rejects))
	p.listed.add(rejects)
	return nil
}

// heldBytes returns the memory of the rows and the rejects that have not been stored.
func (p *pass) heldBytes() int { return p.writer.bytes() + p.outcome.rejectBytes }

func (p *pass) memoryFull() bool { return p.heldBytes() >= p.job.Budget.Bytes }

// outOfRoom reports whether the pass must end for lack of memory or time.
func (p *pass) outOfRoom() bool {
	if p.memoryFull() && !p.job.Budget.StoreWhenFull {
		return true
	}
	return !p.due.IsZero() && time.Until(p.due) <= 0
}

// budgetSpent reports whether the pass should begin no more chunks. It always begins one.
func (p *pass) budgetSpent() bool {
	if p.attempted == 0 {
		return false
	}
	return p.attempted == p.limit || p.outOfRoom()
}

// reserve makes sure that there is memory for the pass, with so many bytes of rows.
func (p *pass) reserve(rowBytes int) error {
	return p.job.reserve(rowBytes + p.outcome.rejectBytes + p.dedup.bytes() + p.workingBytes)
}

// lastAttempted returns how many writes this pass took on, or the one before it if this one failed before any.
func (p *pass) lastAttempted() int {
	if p.attempted == 0 {
		return p.attemptedBefore
	}
	return p.attempted
}

func (p *pass) result() Result {
	for partition, last := range p.last {
		last.Producers = p.dedup.sequences.producers(partition)
		p.last[partition] = last
	}
	return Result{
		Counts:      p.outcome.counts,
		Rejects:     p.listed.rejects,
		Last:        p.last,
		StoredTwice: p.storedTwice,
		Finished:    p.finished,
		Busy:        p.clock.busy(),
	}
}
