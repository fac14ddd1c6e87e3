package updater

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/mempool"
	"mergeq/service/position"
	"mergeq/target"
)

// A run is one update of one table: consecutive batches, up to ends that are fixed at its start.
type run struct {
	*Updater
	name    string
	options Options
	started time.Time
	report  Report

	// ahead is set until the first batch has used it.
	ahead *earlyLog
	// log and ends are set by the first batch.
	log  position.Log
	ends []int64
	// stale asks the next batch to describe the log again.
	stale bool
	// seeks is Checkpoint.Seeks as the first batch found it.
	seeks int64

	pace pace
	wait *lockWait

	// holds stops partitions before the records that cannot be applied yet. blocked is the
	// earliest of those that wait for other tables.
	holds   map[int]int64
	blocked *apply.Blocked
	orphans time.Time
	// family is set once a foreign key has blocked a write.
	family *family
}

func (u *Updater) newRun(name string, options Options) *run {
	r := &run{Updater: u, name: name, options: options, started: time.Now(), report: Report{Table: name, DryRun: options.DryRun}}
	if options.DryRun {
		r.orphans, r.wait = apply.Forever, new(lockWait)
		return r
	}
	r.wait = u.failingWait(name)
	if last := u.lane(name).limits.Load(); last != nil {
		r.pace.limits = *last
	}
	return r
}

func (r *run) finish(err error) (Report, error) {
	if !r.options.DryRun {
		last := r.pace.limits
		r.lane(r.name).limits.Store(&last)
	}
	r.report.DurationMS = milliseconds(r.started)
	r.report.Complete = r.report.Complete && err == nil
	return r.report, err
}

// advance applies all that it can without rejecting a write that may be waiting for another table.
// A record that cannot be read is an error, once all the records before it are applied.
func (r *run) advance(ctx context.Context) error {
	r.holds, r.blocked = map[int]int64{}, nil
	var stopped error
	for {
		err := r.drain(ctx)
		if unreadable, ok := errors.AsType[*catalog.Unreadable](err); ok {
			r.holds[unreadable.Partition], stopped = unreadable.Offset, err
			continue
		}
		blocked, ok := errors.AsType[*apply.Blocked](err)
		if !ok {
			return cmp.Or(err, stopped)
		}
		if err := r.learnFamily(ctx); err != nil {
			return err
		}
		if r.family.isolated() {
			// Holding each partition in turn would read the backlog again for each, and free no write.
			r.orphans = apply.Forever
			continue
		}
		r.holds[blocked.Partition] = blocked.Offset
		if r.blocked == nil || blocked.Time.Before(r.blocked.Time) {
			r.blocked = blocked
		}
	}
}

// drain commits batches until the run has reached its ends.
func (r *run) drain(ctx context.Context) error {
	for setbacks := 0; ; {
		b, err := r.commitBatch(ctx)
		switch {
		case err == nil:
			r.add(b)
			if b.last || r.options.DryRun {
				return nil
			}
		case errors.Is(err, apply.ErrTooLong): // The next one is smaller, and one of a single write has no time limit.
		case errors.Is(err, errLogLate):
			<-r.ahead.done
		case setbacks > len(r.log.Partitions)+maxAttempts:
			return err
		default:
			setbacks++
			if err := r.recover(ctx, err); err != nil {
				return err
			}
		}
	}
}

// commitBatch runs one transaction of the run, again if need be.
func (r *run) commitBatch(ctx context.Context) (b batch, err error) {
	memory := r.memory.Reserve()
	defer memory.Release()
	err = apply.WithMemory(ctx, &memory, func() error {
		return r.transact(ctx, r.name, r.wait, func(ctx context.Context, tx *target.Tx) (err error) {
			defer memory.Release() // A table that backs off from a lock must not sit on its memory.
			b, err = r.batch(ctx, tx, &memory)
			b.checkpoint = &tx.Checkpoint
			return err
		})
	})
	return b, err
}

// recover returns nil if the run can go on after a batch's error.
func (r *run) recover(ctx context.Context, err error) error {
	if gap, ok := errors.AsType[*position.Gap](err); ok && !r.options.DryRun {
		return r.skip(ctx, gap)
	}
	if errors.Is(err, position.ErrLogMoved) {
		r.stale = true
		return nil
	}
	return err
}

// A batch is what one transaction of a run did.
type batch struct {
	event
	apply.Counts
	Partitions []queue.Span `json:"partitions"`
	DurationMS float64      `json:"duration_ms"`

	// last is set if the run has reached its ends, and complete if those are the ends of the log.
	last, complete bool
	// busy leaves out the waits for the queue, which a smaller batch would not shorten.
	busy       time.Duration
	checkpoint *target.Checkpoint
}

func (r *run) add(b batch) {
	quick := b.busy < r.Budget.Time/4
	pastObstacle := r.pace.passed(int(b.Writes), quick)
	if pastObstacle || b.last {
		r.wait.reset()
	}
	r.report.Add(b.Counts)
	r.report.Complete, r.report.Checkpoint = b.complete, b.checkpoint
	for i, span := range b.Partitions {
		if i == len(r.report.Partitions) {
			r.report.Partitions = append(r.report.Partitions, span)
		}
		r.report.Partitions[i].To = span.To
	}
}

func (r *run) batch(ctx context.Context, tx *target.Tx, memory *mempool.Reservation) (batch, error) {
	started, checkpoint := time.Now(), &tx.Checkpoint
	t, err := r.Catalog.Current(ctx, tx)
	if err != nil {
		return batch{}, err
	}
	switch {
	case r.ends == nil:
		err = r.begin(ctx, t, checkpoint)
	case checkpoint.Seeks != r.seeks:
		return batch{last: true}, ErrRollBack
	case r.stale:
		err = r.recheck(ctx, t, checkpoint)
	}
	if err != nil {
		return batch{}, err
	}
	checkpoint.Cover(len(r.ends))
	spans := r.spans(checkpoint)
	result, err := apply.Run(ctx, tx, r.job(t, checkpoint, spans, memory))
	switch {
	case errors.Is(err, target.ErrLocked):
		r.pace.locked(result.Reached)
	case errors.Is(err, apply.ErrTooLong):
		r.pace.tooLong(result.Reached)
	}
	if err != nil {
		return batch{}, err
	}
	b := batch{event: newEvent("update"), Counts: result.Counts, last: result.Finished, busy: result.Busy}
	b.Partitions = move(checkpoint, spans, &result)
	b.complete = !slices.ContainsFunc(b.Partitions, func(s queue.Span) bool { return s.To < r.log.Partitions[s.Partition].High })
	if r.options.DryRun {
		return b, ErrRollBack
	}
	if b.Writes == 0 {
		return b, nil
	}
	b.DurationMS = milliseconds(started)
	return b, tx.AddEvent(ctx, b)
}

func (r *run) job(t *catalog.Table, checkpoint *target.Checkpoint, spans []queue.Span, memory *mempool.Reservation) apply.Job {
	backlog := position.Backlog{Log: &r.log, Checkpoint: checkpoint}
	for _, span := range spans {
		backlog.Ends = append(backlog.Ends, span.To)
	}
	budget := r.Budget
	budget.Writes, budget.Spill = r.pace.limit(), r.options.DryRun
	return apply.Job{
		Table: t.Table, TableFor: r.Catalog.Revisions(t, checkpoint).TableFor,
		Source: backlog.Read, From: checkpoint.Partitions, Senders: checkpoint.Senders,
		Budget: budget, Memory: memory, Orphans: r.orphans,
	}
}

// spans returns what is left to apply in each partition.
func (r *run) spans(checkpoint *target.Checkpoint) []queue.Span {
	spans := make([]queue.Span, len(r.ends))
	for p, end := range r.ends {
		at := checkpoint.Partitions[p]
		if hold, held := r.holds[p]; held {
			end = min(end, hold)
		}
		if at.Paused {
			end = at.Offset
		}
		spans[p] = queue.Span{Partition: p, From: at.Offset, To: max(end, at.Offset)}
	}
	return spans
}
