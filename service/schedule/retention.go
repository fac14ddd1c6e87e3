package schedule

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mergeq/offsetstore"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
)

const (
	retentionTick = 2 * time.Second
	// Each chore comes round ten times in the span that it enforces, within these bounds.
	minChoreInterval = retentionTick
	maxChoreInterval = 5 * time.Minute
	retryInterval    = 15 * time.Second
)

type retention struct {
	*Scheduler
	due map[string]*chores
}

// chores holds when each of a table's is next due.
type chores struct {
	generation           int64
	ensure, trim, forget time.Time
}

func (r *retention) tick(ctx context.Context) error {
	tables := r.catalog.AllWithWithdrawn()
	if len(tables) == 0 {
		return nil
	}
	// All topics share a disk. A withdrawn table may have none.
	witness := tables[max(slices.IndexFunc(tables, func(t *catalog.Stream) bool { return !t.Withdrawn }), 0)]
	diskLow := r.queue.Describe(ctx, witness.Topic)[0].DiskLow
	var first error
	for _, t := range tables {
		err := r.maintain(ctx, t, diskLow)
		if t.Withdrawn && errors.Is(err, queue.ErrNoTopic) {
			continue
		}
		if err != nil && first == nil {
			first = fmt.Errorf("%s: %w", t.Name, err)
		}
		if fault.Is(err, fault.Unavailable) && !diskLow {
			break // The others would wait for the same back end. They are still due at the next tick.
		}
	}
	return first
}

func (r *retention) maintain(ctx context.Context, t *catalog.Stream, diskLow bool) error {
	due := r.due[t.Name]
	if due == nil || due.generation != t.Generation {
		due = &chores{generation: t.Generation}
		r.due[t.Name] = due
	}
	keep := time.Duration(*t.KeepApplied)
	before := checkpoint.At(time.Now().Add(-keep))
	if diskLow {
		before, due.trim = checkpoint.Stored, time.Time{}
	}
	return errors.Join(
		whenDue(&due.ensure, 10*time.Minute, func() error { return r.ensure(ctx, t) }),
		whenDue(&due.trim, keep, func() error { return r.trim(ctx, t, before) }),
		whenDue(&due.forget, time.Duration(t.DedupWindow), func() error { return r.admin.ExpireDedupEntries(ctx, t) }),
	)
}

// whenDue does a chore if its time has come, and books the next.
func whenDue(due *time.Time, span time.Duration, chore func() error) error {
	if time.Now().Before(*due) {
		return nil
	}
	err := chore()
	wait := min(max(span/10, minChoreInterval), maxChoreInterval)
	if err != nil {
		wait = min(wait, retryInterval)
	}
	*due = time.Now().Add(wait)
	return err
}

// ensure corrects a topic whose settings were changed from outside, and makes a deleted one again.
func (r *retention) ensure(ctx context.Context, t *catalog.Stream) error {
	if t.Withdrawn {
		return nil
	}
	err := r.queue.Ensure(ctx, t.Topic, t.Partitions)
	if errors.Is(err, queue.ErrUnsafe) {
		r.locker.RecordFailure(ctx, t.Name, err)
	}
	return err
}

// trim locks the checkpoint only if there seems to be something to remove.
func (r *retention) trim(ctx context.Context, t *catalog.Stream, before checkpoint.Position) error {
	states, err := r.publisher.Get(ctx, t.Name)
	if states[0].Progress == nil {
		return err
	}
	log, err := checkpoint.Describe(ctx, r.queue, t.Topic)
	if err != nil {
		return err
	}
	if ripe, err := hasRipe(ctx, &log, states[0].Progress, before); err != nil || !ripe {
		return err
	}
	trimmed, err := r.admin.Trim(ctx, t.Name, before)
	r.log.Debug("trimmed", "table", t.Name, "records", trimmed.Records)
	return err
}

func hasRipe(ctx context.Context, log *checkpoint.Log, progress *offsetstore.Progress, before checkpoint.Position) (bool, error) {
	var applied []int
	for p, at := range progress.Partitions {
		if p < len(log.Partitions) && at.Offset > log.Partitions[p].Low {
			applied = append(applied, p)
		}
	}
	ends, err := log.ResolveAll(ctx, before, applied, func(p int) int64 { return progress.Partitions[p].Offset })
	if err != nil {
		return false, err
	}
	for i, p := range applied {
		if ends[i] > log.Partitions[p].Low {
			return true, nil
		}
	}
	return false, nil
}
