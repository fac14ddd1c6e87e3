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
	// clockSlack allows for brokers and servers whose clocks differ.
	clockSlack = time.Minute
)

// errNeededAgain means that a seek, a fill or a longer window needs what was about to expire.
var errNeededAgain = errors.New("the entries are needed again")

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

// sealRuns merges a stream's runs of ids and idempotency keys, and removes those that have expired. They are kept until
// they are a window older than the start of the log, so that a replay or a fill finds the same duplicates as the first
// reading.
func (s *Service) sealRuns(ctx context.Context, stream *catalog.Stream, cp *database.Checkpoint) error {
	runs, err := s.db.DedupRuns(ctx, stream.Name)
	if err != nil {
		return err
	}
	if len(runs) == 0 {
		s.updater.DedupCache().Forget(stream.Name)
		return nil
	}
	sealer := s.newSealer(stream, func(ctx context.Context, fn expiryStep) error { return s.transactExpiry(ctx, stream, fn) })
	sealer.ByWriteTime = cp.Untimed
	if stream.Foreign() || cp.Untimed {
		sealer.Horizon, err = s.foreignHorizon(ctx, stream, cp, runs)
	} else {
		sealer.Horizon, err = s.ownHorizon(ctx, stream, cp, runs)
	}
	if err != nil {
		return err
	}
	if err := sealer.Run(ctx); !errors.Is(err, errNeededAgain) {
		return err
	}
	return nil
}

// An expiryStep removes some entries, in a transaction that holds the stream's lock.
type expiryStep = func(context.Context, *database.Tx) error

// transactExpiry runs a step, unless the stream's window has grown since the expiry was planned.
func (s *Service) transactExpiry(ctx context.Context, stream *catalog.Stream, fn expiryStep) error {
	return s.locker.TransactOn(ctx, stream.Name, func(ctx context.Context, tx *database.Tx, now *catalog.Stream) error {
		if now.Router.DedupWindow > stream.Router.DedupWindow {
			return errNeededAgain
		}
		return fn(ctx, tx)
	})
}

// newSealer returns a Sealer without a horizon, whose steps run through transact.
func (s *Service) newSealer(stream *catalog.Stream, transact func(context.Context, expiryStep) error) *dedup.Sealer {
	return &dedup.Sealer{
		Stream: stream.Name, Cache: s.updater.DedupCache(), Snapshot: dedup.Snapshots(s.db, stream.Name),
		Transact: func(ctx context.Context, fn func(context.Context, dedup.Ledger) error) error {
			return transact(ctx, func(ctx context.Context, tx *database.Tx) error { return fn(ctx, tx.Ledger) })
		},
	}
}

// ownHorizon returns the Sealer's horizon for a topic of mergeq's, from the times of its first records.
func (s *Service) ownHorizon(ctx context.Context, stream *catalog.Stream, cp *database.Checkpoint, runs []database.DedupRun) (time.Time, error) {
	// The queue is asked only if something may be old enough. No lock is needed, since a log's start only moves on.
	latest := expiresBefore(stream, cp.Newest).UnixMicro()
	if !slices.ContainsFunc(runs, func(run database.DedupRun) bool { return run.Oldest < latest }) {
		return time.Time{}, nil
	}
	log, err := checkpoint.Describe(ctx, s.queue, stream.Topic)
	if err != nil {
		return time.Time{}, err
	}
	start, err := oldestFrom(ctx, &log, cp, func(p int) int64 { return log.Partitions[p].Low })
	return expiresBefore(stream, start), err
}

// foreignHorizon returns the Sealer's horizon for a topic that others write to. A record there may carry its producer's
// time, which cannot be trusted. So the server notes where the log ends, with the time on its own clock. Once retention
// has removed all before those ends, every record in the log is newer than that time.
//
// The checkpoint holds one such note at a time, so entries stay for up to twice the topic's retention, and a few
// windows.
func (s *Service) foreignHorizon(ctx context.Context, stream *catalog.Stream, cp *database.Checkpoint, runs []database.DedupRun) (time.Time, error) {
	now := time.Now().UTC() // This comes first, so that whatever follows the ends was appended after it.
	log, err := checkpoint.Describe(ctx, s.queue, stream.Topic)
	if err != nil {
		return time.Time{}, err
	}
	age, changed := nextLogAge(cp.LogAge, &log, now)
	if changed {
		// This may replace another server's note, which is harmless since both are true.
		err := s.locker.TransactOn(ctx, stream.Name, func(_ context.Context, tx *database.Tx, _ *catalog.Stream) error {
			tx.Checkpoint.LogAge = age
			return nil
		})
		if err != nil {
			return time.Time{}, err
		}
	}

	start := age.Since
	if !cp.Untimed && !slices.ContainsFunc(runs, dedup.HasUntimed) && cp.Newest.Before(start) {
		start = cp.Newest // These entries have the broker's times, and its clock may be behind the server's.
	}
	if start.IsZero() {
		return time.Time{}, nil
	}
	return expiresBefore(stream, start), nil
}

// nextLogAge returns what is known of a log's age now that it has been described again, and whether that has changed.
func nextLogAge(age database.LogAge, log *checkpoint.Log, now time.Time) (next database.LogAge, changed bool) {
	next = database.LogAge{Since: age.SeenAt, SeenAt: now, Ends: highWatermarks(log)}
	if !reachesEnds(log, age.Ends) {
		next.Since = age.Since // The log has been cut or replaced, so the ends say nothing of it.
		return next, true
	}
	for p, end := range age.Ends {
		if log.Partitions[p].Low < end {
			return age, false // The log still holds a record from before the ends were noted.
		}
	}
	return next, true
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

// oldestFrom returns a lower bound on the append times of the records from some offsets on. That is the time of the
// newest record applied, unless some partition has an earlier record at its offset.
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
