package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"mergeq/database"
	"mergeq/service/checkpoint"
)

// A pass is one reading of a job's source.
type pass struct {
	store Database
	job   *Job
	clock *clock
	// screen, if set, is asked about each row of the job's own table as it is folded.
	screen *database.ConstraintCheck
	// limit is the most writes to take, or 0 for no limit.
	limit int
	// reached counts the writes of the chunks begun, and reachedBefore those of the pass that was refused.
	reached, reachedBefore int
	// due is when the pass should take no more writes. It is zero before the first, and if there is no time limit.
	due time.Time

	// outcome is that of the writes that are no longer in merged, with the rejects not yet stored.
	outcome
	listed      []database.Reject
	listedBytes int
	last        map[int]Applied
	finished    bool

	producers producers
	requests  requests
	// merged holds the rows that have not been stored yet.
	merged *fold
	// working is the memory that the present chunk needs besides the rows.
	working int
	// steps are those of a replay.
	steps bisection
	live  []*write
}

// A stepFunc applies some of the first writes, and returns how many. That may be none.
type stepFunc func(context.Context, []*write) (int, error)

func newPass(store Database, job *Job, clock *clock, screen *database.ConstraintCheck) *pass {
	p := &pass{
		store: store, job: job, clock: clock, screen: screen, limit: job.Budget.Writes,
		last: map[int]Applied{}, producers: newProducers(job.From),
		requests: requests{store: store, window: time.Duration(job.Table.DedupWindow)},
		steps:    bisection{stride: job.Budget.chunkWrites()},
	}
	p.merged = p.newFold(job.Table)
	return p
}

// again returns a pass that starts over after p was refused. Unless the job cannot be split,
// it takes no more writes than p reached, so that those after them are merged as usual.
func (p *pass) again(screen *database.ConstraintCheck) *pass {
	next := newPass(p.store, p.job, p.clock, screen)
	next.reachedBefore = p.reached
	if !p.job.Budget.StoreWhenFull && !p.finished {
		next.limit = p.reached
	}
	return next
}

// run applies the source a chunk at a time, until that or the budget ends.
func (p *pass) run(ctx context.Context, step stepFunc) error {
	for c, err := range decode(ctx, p.job, p.awaitGroup) {
		if errors.Is(err, errLate) {
			return p.flush(ctx)
		}
		if err != nil {
			return err
		}
		// The next chunk has to come first, to show that there is one. Otherwise a job that
		// ends with its source could not tell that it has finished.
		if p.spent() {
			return p.flush(ctx)
		}
		whole, err := p.take(ctx, c, step)
		if err != nil {
			return err
		}
		if !whole {
			return p.flush(ctx)
		}
	}
	p.finished = true
	return p.flush(ctx)
}

// errLate means that the source had nothing more to give by the time that a pass was due to end.
var errLate = errors.New("the queue is slow")

// awaitGroup returns the next group, or nil after the last. Once the pass has locked rows it
// waits only until it is due, so that a slow queue ends the batch and does not prolong the locks.
func (p *pass) awaitGroup(groups <-chan *group) (*group, error) {
	select {
	case g := <-groups:
		return g, nil
	default:
	}
	defer p.clock.noteIdle(time.Now())
	var late <-chan time.Time
	if !p.due.IsZero() {
		late = time.After(time.Until(p.due))
	}
	select {
	case g := <-groups:
		return g, nil
	case <-late:
		return nil, errLate
	}
}

// take applies a chunk for as long as the budget lasts, and reports whether that was all of it.
func (p *pass) take(ctx context.Context, c *chunk, step stepFunc) (whole bool, err error) {
	if p.reached == 0 {
		p.due = p.clock.beginPass()
	}
	p.working = c.workingBytes()
	if err := p.reserve(p.merged.bytes()); err != nil {
		if p.counts.Writes > 0 && !p.job.Budget.StoreWhenFull {
			return false, nil // Ending here keeps the work done so far.
		}
		return false, err
	}
	if c.table != p.merged.table {
		if err := p.storeRows(ctx); err != nil {
			return false, err
		}
		p.merged = p.newFold(c.table)
	}

	end := len(c.writes)
	if p.limit > 0 {
		end = min(end, p.limit-p.reached)
	}
	p.reached += end
	if err := p.judge(ctx, c); err != nil {
		return false, err
	}
	end, err = p.applyLive(ctx, c, end, step)
	if err != nil {
		return false, err
	}
	p.account(c, end)
	if end < len(c.writes) {
		p.retract(c, end)
		return false, nil
	}
	return true, p.makeRoom(ctx)
}

// judge gives each record that starts in a chunk its verdict.
func (p *pass) judge(ctx context.Context, c *chunk) error {
	p.producers.judge(c.records)
	if p.job.OnlyKey != "" {
		ignoreKeysOfOthers(c, p.job.OnlyKey)
	}
	return p.requests.judge(ctx, c.records)
}

// retract gives up the claims of the records that start at or after the write where the pass ends.
func (p *pass) retract(c *chunk, end int) {
	kept := c.recordsBefore(end)
	p.producers.retract(kept)
	p.requests.retract(len(kept))
}

// applyLive applies the writes before end that are neither duplicates nor faulty already.
// It returns end, or the index of the first write that the budget left no room for.
func (p *pass) applyLive(ctx context.Context, c *chunk, end int, step stepFunc) (int, error) {
	p.live = p.live[:0]
	for i := range c.writes[:end] {
		if w := &c.writes[i]; p.concerns(w) && w.fault == nil && w.record.verdict == database.FirstArrival {
			p.live = append(p.live, w)
		}
	}
	for left := p.live; len(left) > 0; {
		n, err := step(ctx, left)
		if err != nil {
			return 0, err
		}
		left = left[n:]
		if n > 0 && len(left) > 0 && p.outOfRoom() {
			return c.indexOf(left[0]), nil
		}
		if n > 0 && len(left) > 0 && p.full() {
			if err := p.storeRows(ctx); err != nil {
				return 0, err
			}
		}
	}
	return end, nil
}

func (p *pass) concerns(w *write) bool { return p.job.OnlyKey == "" || w.Key == p.job.OnlyKey }

// account counts the writes before end, rejects those that were faulty from the start, and
// notes how far each partition has come.
func (p *pass) account(c *chunk, end int) {
	p.counts.Writes += int64(end)
	for i := range c.writes[:end] {
		w := &c.writes[i]
		switch {
		case !p.concerns(w):
		case w.record.verdict == database.Duplicate:
			p.counts.Duplicates++
		case w.fault != nil:
			p.reject(w, w.fault.Detail())
		case w.record.verdict == database.KeyReused:
			p.reject(w, "its Idempotency-Key came earlier with other writes")
		}
		if !c.continues(i) {
			p.counts.Records++
		}
		if i+1 == end || c.writes[i+1].record.Partition != w.record.Partition {
			p.noteLast(w, c.continues(i))
		}
	}
}

// noteLast notes that a write is the last one applied from its partition.
func (p *pass) noteLast(w *write, continues bool) {
	r := w.record
	last, ok := p.last[r.Partition]
	if !ok || last.Offset != r.Offset { // A record of many chunks is hashed only once.
		last = Applied{Mark: *checkpoint.MarkOf(r.Record), Sequence: r.Sequence, ProducerTime: r.ProducerTime}
	}
	last.Partial = database.Partial{}
	if continues {
		last.Partial = database.Partial{Writes: w.index + 1, Verdict: r.verdict}
	}
	p.last[r.Partition] = last
}

// makeRoom stores what has filled the memory between two chunks, unless the pass is about to end anyway.
func (p *pass) makeRoom(ctx context.Context) error {
	// Keys never repeat as rows do, so they make room first, and never end a pass.
	if keys, most := p.requests.bytes(), p.job.Budget.Bytes; keys > most/4 && keys+p.merged.bytes() >= most {
		if err := p.requests.flush(ctx); err != nil {
			return err
		}
	}
	if p.full() && p.job.Budget.StoreWhenFull {
		return p.storeRows(ctx)
	}
	return nil
}

// full reports whether rows and rejects have used up the memory.
func (p *pass) full() bool { return p.merged.bytes()+p.rejectBytes >= p.job.Budget.Bytes }

// outOfRoom reports whether the pass has used up its memory or its time.
func (p *pass) outOfRoom() bool {
	if p.full() && !p.job.Budget.StoreWhenFull {
		return true
	}
	return !p.due.IsZero() && time.Until(p.due) <= 0
}

// spent reports whether a pass that has taken some writes should take no more.
func (p *pass) spent() bool { return p.reached > 0 && (p.reached == p.limit || p.outOfRoom()) }

// reserve makes sure that there is memory for the pass, with so many bytes of rows.
func (p *pass) reserve(rowBytes int) error {
	return p.job.reserve(rowBytes + p.rejectBytes + p.requests.bytes() + p.working)
}

func (p *pass) merge(ctx context.Context, writes []*write) (int, error) {
	return p.merged.add(ctx, writes)
}

// storeRows stores the merged rows and the rejects so far.
func (p *pass) storeRows(ctx context.Context) error {
	if err := p.merged.flush(ctx); err != nil {
		return err
	}
	p.include(&p.merged.outcome)
	p.merged.outcome = outcome{}

	rejects := p.rejects
	p.rejects, p.rejectBytes = nil, 0
	slices.SortStableFunc(rejects, func(a, b database.Reject) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Index, b.Index))
	})
	if err := p.store.Ledger.AddRejects(ctx, rejects); err != nil {
		return err
	}
	p.counts.Rejected += int64(len(rejects))
	p.list(rejects)
	return nil
}

// list keeps the first rejects for the result.
func (p *pass) list(rejects []database.Reject) {
	for _, reject := range rejects {
		if len(p.listed) == MaxListedRejects || p.listedBytes >= database.RejectPageBytes {
			return
		}
		p.listed = append(p.listed, reject)
		p.listedBytes += reject.Size()
	}
}

func (p *pass) flush(ctx context.Context) error {
	if err := p.storeRows(ctx); err != nil {
		return err
	}
	return p.requests.flush(ctx)
}

func (p *pass) result() Result {
	for partition, last := range p.last {
		last.Producers = p.producers.of(partition)
		p.last[partition] = last
	}
	return Result{
		Counts: p.counts, Rejects: p.listed, Last: p.last,
		Finished: p.finished, Busy: p.clock.busy(),
	}
}
