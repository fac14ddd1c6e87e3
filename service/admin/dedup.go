package admin

import (
	"context"
	"time"

	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
)

const (
	// expiryPage is how many dedup entries one transaction removes.
	expiryPage = 20_000
	// clockSlack allows for brokers whose clocks differ.
	clockSlack = time.Minute
)

// ExpireDedupEntries removes the idempotency keys and deletes that no record can still meet.
// Their age is measured against append times, so that a backlog keeps them alive.
func (s *Service) ExpireDedupEntries(ctx context.Context, stream *catalog.Stream) error {
	window := time.Duration(stream.DedupWindow)
	slack := min(window, clockSlack)

	// Usually nothing is old enough, and that can be seen without a lock or the queue.
	entry, err := s.db.Entry(ctx, stream.Name)
	if err != nil {
		return err
	}
	due, err := s.db.HasDedupEntries(ctx, stream.Name, entry.Checkpoint.Newest.Add(-window-slack))
	if err != nil || !due {
		return err
	}

	for {
		removed, err := s.expirePage(ctx, stream.Name, slack)
		if err != nil || removed < expiryPage {
			return err
		}
	}
}

// expirePage removes up to expiryPage entries in one transaction, under the window that is declared at that moment.
func (s *Service) expirePage(ctx context.Context, name string, slack time.Duration) (removed int64, err error) {
	err = s.locker.TransactOn(ctx, name, func(ctx context.Context, tx *database.Tx, stream *catalog.Stream) error {
		oldest, err := s.oldestUnapplied(ctx, stream, &tx.Checkpoint)
		if err != nil {
			return err
		}
		window := time.Duration(stream.DedupWindow)
		removed, err = tx.ExpireDedupEntries(ctx, oldest.Add(-window-slack), expiryPage)
		return err
	})
	return removed, err
}

// oldestUnapplied returns a time that no record still to be applied is older than.
// That is the time of the newest record applied, unless some partition's backlog or fill starts earlier.
func (s *Service) oldestUnapplied(ctx context.Context, stream *catalog.Stream, cp *database.Checkpoint) (time.Time, error) {
	log, err := checkpoint.DescribeChecked(ctx, s.queue, stream, cp)
	if err != nil {
		return time.Time{}, err
	}
	// A partition with no backlog keeps the zero time.
	starts := make([]time.Time, len(log.Partitions))
	err = checkpoint.Concurrently(ctx, len(starts), checkpoint.MaxCalls, func(ctx context.Context, p int) (err error) {
		starts[p], err = log.TimeAt(ctx, p, cp.Partitions[p].Needed())
		return err
	})
	if err != nil {
		return time.Time{}, err
	}

	oldest := cp.Newest
	for _, start := range starts {
		if !start.IsZero() && start.Before(oldest) {
			oldest = start
		}
	}
	return oldest, nil
}
