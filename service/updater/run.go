package updater

import (
	"context"
	"errors"
	"slices"
	"time"

	"mergeq/queue"
	"mergeq/service/apply"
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

	ahead chan position.Log
	// log and ends are set by the first batch.
	log  position.Log
	ends []int64
	// stale asks the next batch to describe the log again.
	stale bool
	// seeks is Checkpoint.Seeks as the first batch found it.
	seeks int64

	// holds stops partitions before the records that wait for other tables. blocked is the earliest of those.
	holds   map[int]int64
	blocked *apply.Blocked
	orphans time.Time
}

func (u *Updater) newRun(name string, options Options) *run {
	r := &run{Updater: u, name: name, options: options, started: time.Now(), report: Report{Table: name, DryRun: options.DryRun}}
	if options.DryRun {
		r.orphans = apply.Forever
	}
	return r
}

func (r *run) finish(err error) (Report, error) {
	r.report.DurationMS = milliseconds(r.started)
	r.report.Complete = r.report.Complete && err == nil
	return r.report, err
}

// advance applies all that it can without rejecting a write that may be waiting for another table.
func (r *run) advance(ctx context.Context) error {
	r.holds, r.blocked = map[int]int64{}, nil
	for {
		err := r.drain(ctx)
		blocked, ok := errors.AsType[*apply.Blocked](err)
		if !ok {
			return err
		}
		r.holds[blocked.Partition] = blocked.Offset
		if r.blocked == nil || blocked.Time.Before(r.blocked.Time) {
			r.blocked = blocked
		}
	}
}

func (r *run) drain(ctx context.Context) error {
	for setbacks := 0; ; {
		var b batch
		err := r.Transact(ctx, r.name, func(ctx context.Context, tx *target.Tx) (err error) {
			b, err = r.batch(ctx, tx)
			b.checkpoint = &tx.Checkpoint
			return err
		})
		if err == nil {
			if r.add(b); b.last || r.options.DryRun {
				return nil
			}
		} else if setbacks++; setbacks > len(r.log.Partitions)+maxAttempts {
			return err
		} else if err := r.recover(ctx, err); err != nil {
			return err
		}
	}
}

// recover returns nil if the run can go on after a batch's error.
func (r *run) recover(ctx context.Context, err error) error {
	if gap, ok := errors.AsType[*position.Gap](err); ok && !r.options.DryRun {
		return r.skip(ctx, gap)
	}
	if errors.Is(err, errLogMoved) {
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

	last, complete bool
	checkpoint     *target.Checkpoint
}

func (r *run) add(b batch) {
	r.report.Add(b.Counts)
	r.report.Complete, r.report.Checkpoint = b.complete, b.checkpoint
	for i, span := range b.Partitions {
		if i == len(r.report.Partitions) {
			r.report.Partitions = append(r.report.Partitions, span)
		}
		r.report.Partitions[i].To = span.To
	}
}

func (r *run) batch(ctx context.Context, tx *target.Tx) (batch, error) {
	started, checkpoint := time.Now(), &tx.Checkpoint
	t, err := r.Catalog.Current(ctx, tx)
	if err != nil {
		return batch{}, err
	}
	budget := r.Budget
	budget.Spill = r.options.DryRun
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
	result, err := apply.Run(ctx, tx, apply.Job{
		Table: t.Table, Source: source(&r.log, checkpoint, spans), Senders: checkpoint.Senders, Budget: budget, Orphans: r.orphans,
	})
	if err != nil {
		return batch{}, err
	}
	b := batch{event: newEvent("update"), Counts: result.Counts, Partitions: move(checkpoint, spans, &result), last: result.Finished}
	b.complete = !slices.ContainsFunc(b.Partitions, func(s queue.Span) bool { return s.To < r.log.Partitions[s.Partition].High })
	if r.options.DryRun {
		return b, ErrRollBack
	}
	if err := keepRejects(ctx, tx, result.Rejects); err != nil || b.Records == 0 {
		return b, err
	}
	b.DurationMS = milliseconds(started)
	return b, tx.AddEvent(ctx, b)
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

func keepRejects(ctx context.Context, tx *target.Tx, rejects []target.Reject) error {
	for i := range rejects {
		rejects[i].LogID = tx.Checkpoint.LogID
	}
	return tx.AddRejects(ctx, rejects)
}
