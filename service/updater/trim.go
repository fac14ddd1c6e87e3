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
		trimmed = Trimmed{}
		for p, marks := range log.Partitions {
			applied := tx.Checkpoint.Partitions[p].Offset
			to, err := log.Resolve(ctx, before, p, applied)
			if err != nil {
				return err
			}
			to = max(min(to, applied, marks.Stable), marks.Low)
			if err := u.Queue.Trim(ctx, t.Topic, p, to); err != nil {
				return fmt.Errorf("queue: %w", err)
			}
			trimmed.Records += to - marks.Low
			trimmed.Partitions = append(trimmed.Partitions, queue.Span{Partition: p, From: marks.Low, To: to})
		}
		return nil
	})
	return trimmed, err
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
	horizon := checkpoint.Newest
	log, err := u.describeChecked(ctx, t, checkpoint)
	for p := 0; err == nil && p < len(log.Partitions); p++ {
		var oldest time.Time
		if oldest, err = log.TimeAt(ctx, p, checkpoint.Partitions[p].Offset); !oldest.IsZero() && oldest.Before(horizon) {
			horizon = oldest
		}
	}
	return horizon, err
}
