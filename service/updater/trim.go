package updater

import (
	"context"
	"fmt"
	"time"

	"mergeq/internal/crashpoint"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/position"
	"mergeq/target"
)

// A Trimmed is what a trim removed.
type Trimmed struct {
	Records    int64        `json:"records"`
	Partitions []queue.Span `json:"partitions"`
}

// Trim removes the records that are applied and lie before a position.
// The checkpoint stays locked, so that no seek can go back into them meanwhile.
func (u *Updater) Trim(ctx context.Context, name string, before position.Position) (trimmed Trimmed, err error) {
	err = u.transactOn(ctx, name, func(ctx context.Context, tx *target.Tx, t *catalog.Table) error {
		log, err := u.verifyAll(ctx, t, &tx.Checkpoint)
		if err != nil {
			return err
		}
		crashpoint.Reach(crashpoint.BeforeTrim)
		trimmed, err = planTrim(ctx, &log, &tx.Checkpoint, before)
		if err != nil {
			return err
		}
		return u.trim(ctx, &log, &tx.Checkpoint, trimmed.Partitions)
	})
	return trimmed, err
}

func planTrim(ctx context.Context, log *position.Log, checkpoint *target.Checkpoint, before position.Position) (Trimmed, error) {
	all, err := position.Select(nil, len(log.Partitions))
	if err != nil {
		return Trimmed{}, err
	}
	ends, err := log.ResolveAll(ctx, before, all, checkpoint.Offset)
	if err != nil {
		return Trimmed{}, err
	}
	var trimmed Trimmed
	for p, marks := range log.Partitions {
		to := max(min(ends[p], checkpoint.Offset(p), marks.Stable), marks.Low)
		trimmed.Records += to - marks.Low
		trimmed.Partitions = append(trimmed.Partitions, queue.Span{Partition: p, From: marks.Low, To: to})
	}
	return trimmed, nil
}

// maxTrims is how many partitions are trimmed at once. It is low because
// the embedded queue's appends wait in line with each of them.
const maxTrims = 8

// trim removes spans from the start of the log, and notes the last record of each in the checkpoint.
func (u *Updater) trim(ctx context.Context, log *position.Log, checkpoint *target.Checkpoint, spans []queue.Span) error {
	marks, err := marksBefore(ctx, log, spans)
	if err != nil {
		// A damaged record must not keep the disk full. Without its mark, a seek to a time is only more careful.
		u.Log.Warn("the last records to trim cannot be read", "topic", log.Topic, "error", err)
	}
	for p, mark := range marks {
		checkpoint.Partitions[p].Trimmed = mark
	}
	return position.Concurrently(ctx, len(spans), maxTrims, func(ctx context.Context, i int) error {
		span := spans[i]
		if span.From == span.To {
			return nil
		}
		if err := u.Queue.Trim(ctx, log.Topic, span.Partition, span.To); err != nil {
			return fmt.Errorf("queue: %w", err)
		}
		return nil
	})
}

const (
	forgetPage = 20_000
	// clockSlack allows for brokers whose clocks differ.
	clockSlack = time.Minute
)

// Forget removes the idempotency keys and deletes that no record can still meet.
// Their age is measured against append times, so that a backlog keeps them alive.
func (u *Updater) Forget(ctx context.Context, t *catalog.Table) error {
	window := time.Duration(t.DedupWindow)
	slack := min(window, clockSlack)
	entry, err := u.DB.Entry(ctx, t.Name)
	if err != nil {
		return err
	}
	if due, err := u.DB.Remembers(ctx, t.Name, entry.Checkpoint.Newest.Add(-window-slack)); err != nil || !due {
		return err
	}
	for count := int64(forgetPage); err == nil && count == forgetPage; {
		err = u.transactOn(ctx, t.Name, func(ctx context.Context, tx *target.Tx, t *catalog.Table) error {
			horizon, err := u.horizon(ctx, t, &tx.Checkpoint)
			if err == nil {
				count, err = tx.Forget(ctx, horizon.Add(-time.Duration(t.DedupWindow)-slack), forgetPage)
			}
			return err
		})
	}
	return err
}

// horizon returns a time that no record still to be applied is older than.
func (u *Updater) horizon(ctx context.Context, t *catalog.Table, checkpoint *target.Checkpoint) (time.Time, error) {
	log, err := u.describeChecked(ctx, t, checkpoint)
	if err != nil {
		return time.Time{}, err
	}
	waiting := make([]time.Time, len(log.Partitions))
	err = position.Concurrently(ctx, len(waiting), position.MaxCalls, func(ctx context.Context, p int) (err error) {
		waiting[p], err = log.TimeAt(ctx, p, checkpoint.Offset(p))
		return err
	})
	horizon := checkpoint.Newest
	for _, oldest := range waiting {
		if !oldest.IsZero() && oldest.Before(horizon) {
			horizon = oldest
		}
	}
	return horizon, err
}
