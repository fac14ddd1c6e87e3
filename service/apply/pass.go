package apply

import (
	"cmp"
	"context"
	"slices"
	"time"

	"mergeq/queue"
	"mergeq/target"
)

// A pass is one reading of a job's source.
type pass struct {
	store Store
	job   *Job

	// outcome is that of the writes that are no longer in merged.
	outcome
	last     map[int]queue.Record
	finished bool

	senders  senders
	requests requests
	// merged holds the rows that have not been stored yet.
	merged *fold
	// chunks counts those read. The pass ends at maxChunks, if that is set.
	chunks, maxChunks int
	// spilled is set once rows have been stored to make room.
	spilled bool
	// steps are those of a replay.
	steps bisection
	live  []*write
}

func newPass(store Store, job *Job, screen *target.Screen) *pass {
	return &pass{
		store: store, job: job, last: map[int]queue.Record{}, senders: newSenders(job.Senders),
		requests: requests{store: store, window: time.Duration(job.Table.DedupWindow)},
		merged:   newFold(store, job, screen), steps: bisection{stride: job.Budget.chunkWrites()},
	}
}

// run gives the writes that count to apply, a chunk at a time.
func (p *pass) run(ctx context.Context, apply func(context.Context, []*write) error) error {
	started := time.Now()
	for c, err := range decode(ctx, p.job) {
		if err != nil {
			return err
		}
		p.chunks++
		p.senders.judge(c.records)
		if err := p.requests.judge(ctx, c.records); err != nil {
			return err
		}
		if err := apply(ctx, p.admit(c)); err != nil {
			return err
		}
		// Keys never repeat as rows do, so they make room first.
		if p.full() && p.requests.bytes() > p.job.Budget.Bytes/4 {
			if err := p.requests.flush(ctx); err != nil {
				return err
			}
		}
		if !c.open && p.spent(started) {
			return p.flush(ctx)
		}
		if p.full() {
			p.spilled = true
			if err := p.flush(ctx); err != nil {
				return err
			}
		}
	}
	p.finished = true
	return p.flush(ctx)
}

// full reports whether rows and idempotency keys have used up the memory.
func (p *pass) full() bool {
	return p.merged.spilled || p.merged.bytes()+p.requests.bytes() >= p.job.Budget.Bytes
}

// spent reports whether the pass should end with the current record.
func (p *pass) spent(started time.Time) bool {
	switch budget := p.job.Budget; {
	case budget.Time > 0 && time.Since(started) >= budget.Time:
		return true
	case budget.Spill:
		return false
	default:
		crowded := p.spilled || p.full() || p.rejectBytes+p.merged.rejectBytes >= budget.Bytes
		return crowded || p.maxChunks > 0 && p.chunks >= p.maxChunks
	}
}

// admit counts a chunk, and returns its writes less the duplicates and those that are faulty already.
func (p *pass) admit(c *chunk) []*write {
	for i, r := range c.records {
		if i+1 == len(c.records) || c.records[i+1].Partition != r.Partition {
			p.last[r.Partition] = r.Record
		}
	}
	p.counts.Records += int64(len(c.records))
	p.counts.Writes += int64(len(c.writes))
	p.live = p.live[:0]
	for i := range c.writes {
		switch w := &c.writes[i]; {
		case p.job.Key != "" && w.Key != p.job.Key:
		case w.record.verdict == duplicate:
			p.counts.Duplicates++
		case w.fault != nil:
			p.reject(w, w.fault.Detail())
		case w.record.verdict == keyReused:
			p.reject(w, "its Idempotency-Key came earlier with other writes")
		default:
			p.live = append(p.live, w)
		}
	}
	return p.live
}

func (p *pass) merge(ctx context.Context, writes []*write) error { return p.merged.add(ctx, writes) }

func (p *pass) flush(ctx context.Context) error {
	if err := p.merged.flush(ctx); err != nil {
		return err
	}
	p.include(&p.merged.outcome)
	p.merged = newFold(p.store, p.job, p.merged.screen)
	return p.requests.flush(ctx)
}

func (p *pass) result() Result {
	slices.SortStableFunc(p.rejects, func(a, b target.Reject) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Index, b.Index))
	})
	p.counts.Rejected = int64(len(p.rejects))
	return Result{Counts: p.counts, Rejects: p.rejects, Last: p.last, Senders: p.senders.known, Finished: p.finished}
}
