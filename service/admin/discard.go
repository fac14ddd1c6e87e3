package admin

import (
	"context"
	"math"
	"time"

	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/mempool"
)

const (
	// discardTime is how long one transaction goes on discarding. It holds up
	// the table's updates meanwhile, and on SQLite the application's writes too.
	discardTime = time.Second
	// scanGrowth is the memory that searching rejects takes, in multiples of their size.
	scanGrowth = 3
)

// A discardEvent is one transaction of a discard in a stream's history.
// It names no key, since a discard by key is meant to leave no trace of that.
type discardEvent struct {
	checkpoint.Event
	Discarded int64 `json:"discarded"`
}

// Discard removes one reject.
func (s *Service) Discard(ctx context.Context, name string, id int64) error {
	count, err := s.discardIDs(ctx, name, []int64{id})
	if err != nil {
		return err
	}
	if count == 0 {
		return noReject(id)
	}
	return nil
}

// DiscardAll removes the rejects that there are when it is called, up to and including an ID, and
// returns how many there were. Many take several transactions, so after an error the oldest may be gone.
func (s *Service) DiscardAll(ctx context.Context, stream *catalog.Stream, through int64) (int64, error) {
	tally, err := s.db.TallyRejects(ctx, stream.Name)
	if err != nil {
		return 0, err
	}
	var total int64
	left := database.RejectRange{First: 1, Last: min(through, tally.LastID)}
	for left.First <= left.Last {
		var next int64
		count, err := s.discard(ctx, stream.Name, func(ctx context.Context, tx *database.Tx) (count int64, err error) {
			count, next, err = removeOldest(ctx, tx, left)
			return count, err
		})
		if err != nil {
			return total, err
		}
		total += count
		left.First = next
	}
	return total, nil
}

// removeOldest removes rejects from the start of a range for discardTime. It returns their number, and the ID to go on from.
func removeOldest(ctx context.Context, tx *database.Tx, ids database.RejectRange) (count, next int64, err error) {
	deadline := time.Now().Add(discardTime)
	for ids.First <= ids.Last && time.Now().Before(deadline) {
		end, err := tx.RejectPageEnd(ctx, ids)
		if err != nil {
			return 0, 0, err
		}
		removed, err := tx.DiscardRejects(ctx, ids.First, end)
		if err != nil {
			return 0, 0, err
		}
		count += removed
		ids.First = end + 1
	}
	return count, ids.First, nil
}

// DiscardKey is DiscardAll for the rejects of one row. It searches them without a lock, and
// removes what it finds in each page with a transaction of its own. On a shared stream
// it also erases the row's corrections that were kept for fills, whatever their IDs.
func (s *Service) DiscardKey(
	ctx context.Context, stream *catalog.Stream, keyParts []string, through int64, memory *mempool.Reservation,
) (int64, error) {
	matcher, err := stream.KeyMatcher(ctx, s.db.CollationKeys, keyParts)
	if err != nil {
		return 0, err
	}
	tally, err := s.db.TallyRejects(ctx, stream.Name)
	if err != nil {
		return 0, err
	}
	reserve := func(bytes int) error { return memory.Ensure(scanGrowth * bytes) }

	var total int64
	err = s.db.ScanRejects(ctx, stream.Name, min(through, tally.LastID), reserve, withMatches(ctx, matcher, func(ids []int64) error {
		count, err := s.discardIDs(ctx, stream.Name, ids)
		total += count
		return err
	}))
	if err != nil || stream.Shared == nil {
		return total, err
	}
	return total, s.db.ScanSettled(ctx, stream.Name, math.MaxInt64, reserve, withMatches(ctx, matcher, func(ids []int64) error {
		return s.locker.Transact(ctx, stream.Name, func(ctx context.Context, tx *database.Tx) error {
			return tx.EraseCorrections(ctx, ids)
		})
	}))
}

// withMatches returns a visitor of pages of rejects. It gives act the IDs of those that match, if there are any.
func withMatches(ctx context.Context, matcher *catalog.KeyMatcher, act func(ids []int64) error) func([]database.Reject) error {
	return func(rejects []database.Reject) error {
		matches, err := matcher.Filter(ctx, rejects)
		if err != nil || len(matches) == 0 {
			return err
		}
		ids := make([]int64, len(matches))
		for i := range matches {
			ids[i] = matches[i].ID
		}
		return act(ids)
	}
}

func (s *Service) discardIDs(ctx context.Context, name string, ids []int64) (int64, error) {
	return s.discard(ctx, name, func(ctx context.Context, tx *database.Tx) (int64, error) {
		return tx.DiscardRejectsByID(ctx, ids)
	})
}

// discard runs remove in a transaction, and notes in the history how many rejects that removed.
func (s *Service) discard(
	ctx context.Context, name string, remove func(context.Context, *database.Tx) (int64, error),
) (int64, error) {
	var count int64
	err := s.locker.TransactOn(ctx, name, func(ctx context.Context, tx *database.Tx, _ *catalog.Stream) (err error) {
		count, err = remove(ctx, tx)
		if err != nil {
			return err
		}
		if count == 0 {
			return checkpoint.ErrRollBack
		}
		return tx.AddEvent(discardEvent{Event: checkpoint.NewEvent("discard"), Discarded: count})
	})
	if err != nil {
		return 0, err
	}
	return count, nil
}
