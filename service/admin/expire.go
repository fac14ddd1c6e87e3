package admin

import (
	"context"
	"time"

	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
)

const (
	forgetPage = 20_000
	// clockSlack allows for brokers whose clocks differ.
	clockSlack = time.Minute
)

// ExpireDedupEntries removes the idempotency keys and deletes that no record can still meet.
// Their age is measured against append times, so that a backlog keeps them alive.
func (s *Service) ExpireDedupEntries(ctx context.Context, t *catalog.Stream) error {
	window := time.Duration(t.DedupWindow)
	slack := min(window, clockSlack)
	entry, err := s.db.Entry(ctx, t.Name)
	if err != nil {
		return err
	}
	if due, err := s.db.HasDedupEntries(ctx, t.Name, entry.Checkpoint.Newest.Add(-window-slack)); err != nil || !due {
		return err
	}
	for count := int64(forgetPage); err == nil && count == forgetPage; {
		err = s.locker.TransactOn(ctx, t.Name, func(ctx context.Context, tx *database.Tx, t *catalog.Stream) error {
			horizon, err := s.horizon(ctx, t, &tx.Checkpoint)
			if err == nil {
				count, err = tx.ExpireDedupEntries(ctx, horizon.Add(-time.Duration(t.DedupWindow)-slack), forgetPage)
			}
			return err
		})
	}
	return err
}

// horizon returns a time that no record still to be applied is older than.
func (s *Service) horizon(ctx context.Context, t *catalog.Stream, cp *database.Checkpoint) (time.Time, error) {
	log, err := checkpoint.DescribeChecked(ctx, s.queue, t, cp)
	if err != nil {
		return time.Time{}, err
	}
	waiting := make([]time.Time, len(log.Partitions))
	err = checkpoint.Concurrently(ctx, len(waiting), checkpoint.MaxCalls, func(ctx context.Context, p int) (err error) {
		waiting[p], err = log.TimeAt(ctx, p, cp.Offset(p))
		return err
	})
	horizon := cp.Newest
	for _, oldest := range waiting {
		if !oldest.IsZero() && oldest.Before(horizon) {
			horizon = oldest
		}
	}
	return horizon, err
}
