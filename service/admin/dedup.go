package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/dedup"
)

const (
	// expiryPage is how many dedup entries one transaction removes.
	expiryPage = 20_000
	// clockSlack allows for brokers whose clocks differ.
	clockSlack = time.Minute
)

// errWindowGrew means that what was about to expire is needed after all.
var errWindowGrew = errors.New("dedup_window has grown")

// ExpireDedupEntries removes the ids, idempotency keys and deletes that no record can still meet, and seals
// the runs of those that stay. Their age is measured against append times, so that a backlog keeps them alive.
func (s *Service) ExpireDedupEntries(ctx context.Context, stream *catalog.Stream) error {
	entry, err := s.db.Entry(ctx, stream.Name)
	if err != nil {
		return err
	}
	if err := s.expireDeletes(ctx, stream, &entry.Checkpoint); err != nil {
		return err
	}
	return s.sealRuns(ctx, stream, &entry.Checkpoint)
}

// TakeSealDue reports whether this server's batches have made ExpireDedupEntries due early, since the last call.
func (s *Service) TakeSealDue(name string) bool { return s.updater.DedupCache().TakeSealDue(name) }

// expiresBefore returns the time before which an entry is of no use to records that are no older than oldest.
func expiresBefore(stream *catalog.Stream, oldest time.Time) time.Time {
	window := time.Duration(stream.Router.DedupWindow)
	return oldest.Add(-window).Add(-min(window, clockSlack))
}

// sealRuns keeps ids and keys until they are a window older than the start
// of the log, so that a replay or a fill finds the duplicates that the first reading did.
func (s *Service) sealRuns(ctx context.Context, stream *catalog.Stream, cp *database.Checkpoint) error {
	runs, err := s.db.DedupRuns(ctx, stream.Name)
	if err != nil {
		return err
	}
	if len(runs) == 0 {
		s.updater.DedupCache().Forget(stream.Name)
		return nil
	}
	sealer := dedup.Sealer{
		Stream: stream.Name, Cache: s.updater.DedupCache(), Snapshot: dedup.Snapshots(s.db, stream.Name),
		Transact: func(ctx context.Context, fn func(context.Context, dedup.Ledger) error) error {
			return s.locker.TransactOn(ctx, stream.Name, func(ctx context.Context, tx *database.Tx, now *catalog.Stream) error {
				if now.Router.DedupWindow > stream.Router.DedupWindow {
					return errWindowGrew
				}
				return fn(ctx, tx.Ledger)
			})
		},
	}

	untimed := slices.ContainsFunc(runs, dedup.HasUntimed)
	if untimed {
		cp.Newest = time.Now() // The log has no time that can be trusted, so the server's stands in for its end.
	}
	// The queue is asked only if something may be old enough. No lock is needed, since a log's start only moves on.
	latest := expiresBefore(stream, cp.Newest).UnixMicro()
	if untimed || slices.ContainsFunc(runs, func(run database.DedupRun) bool { return run.Oldest < latest }) {
		log, err := checkpoint.Describe(ctx, s.queue, stream.Topic)
		if err != nil {
			return err
		}
		start, err := oldestFrom(ctx, &log, cp, func(p int) int64 { return log.Partitions[p].Low })
		if err != nil {
			return err
		}
		sealer.Horizon = expiresBefore(stream, start)
	}
	if err := sealer.Run(ctx); !errors.Is(err, errWindowGrew) {
		return err
	}
	return nil
}

// expireDeletes removes the remembered deletes, and the keys that format 1 stored, once no unapplied record can meet them.
func (s *Service) expireDeletes(ctx context.Context, stream *catalog.Stream, cp *database.Checkpoint) error {
	// Usually nothing is old enough, and that can be seen without a lock or the queue.
	due, err := s.db.HasDedupEntries(ctx, stream.Name, expiresBefore(stream, cp.Newest))
	if err != nil || !due {
		return err
	}

	for {
		removed, err := s.expirePage(ctx, stream.Name)
		if err != nil || removed < expiryPage {
			return err
		}
	}
}

// expirePage removes up to expiryPage entries in one transaction, under the window that is declared at that moment.
func (s *Service) expirePage(ctx context.Context, name string) (removed int64, err error) {
	err = s.locker.TransactOn(ctx, name, func(ctx context.Context, tx *database.Tx, stream *catalog.Stream) error {
		log, err := checkpoint.DescribeChecked(ctx, s.queue, stream, &tx.Checkpoint)
		if err != nil {
			return err
		}
		oldest, err := oldestFrom(ctx, &log, &tx.Checkpoint, func(p int) int64 { return tx.Checkpoint.Partitions[p].Needed() })
		if err != nil {
			return err
		}
		removed, err = tx.ExpireDedupEntries(ctx, expiresBefore(stream, oldest), expiryPage)
		return err
	})
	return removed, err
}

// oldestFrom returns a time that no record from some offsets on is older than. That is
// the time of the newest record applied, unless some partition has an earlier one at its offset.
func oldestFrom(ctx context.Context, log *checkpoint.Log, cp *database.Checkpoint, offset func(partition int) int64) (time.Time, error) {
	// A partition with no such record keeps the zero time.
	starts := make([]time.Time, len(log.Partitions))
	err := checkpoint.Concurrently(ctx, len(starts), checkpoint.MaxCalls, func(ctx context.Context, p int) (err error) {
		starts[p], err = log.TimeAt(ctx, p, offset(p))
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
