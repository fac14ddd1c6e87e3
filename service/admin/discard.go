package admin

import (
	"context"
	"time"

	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/mempool"
)

const (
	// discardTime is how long one transaction goes on discarding. It holds up
	// the table's updates meanwhile, and on SQLite the application's writes too.
	discardTime = time.Second
	// scanGrowth is the memory that searching rejects takes, in multiples of their size.
	scanGrowth = 3
)

// Discard removes one reject.
func (s *Service) Discard(ctx context.Context, name string, id int64) error {
	count, err := s.discardIDs(ctx, name, []int64{id})
	if err == nil && count == 0 {
		return noReject(id)
	}
	return err
}

// DiscardAll removes the rejects that there are when it is called, up to and including an ID, and
// returns how many there were. Many take several transactions, so after an error the oldest may be gone.
func (s *Service) DiscardAll(ctx context.Context, t *catalog.Stream, through int64) (total int64, err error) {
	tally, err := s.db.TallyRejects(ctx, t.Name)
	if err != nil {
		return 0, err
	}
	left := database.RejectRange{First: 1, Last: min(through, tally.LastID)}
	for left.First <= left.Last {
		var next int64
		count, err := s.discard(ctx, t.Name, func(ctx context.Context, tx *database.Tx) (count int64, err error) {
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
		removed, err := tx.RemoveRejects(ctx, ids.First, end)
		if err != nil {
			return 0, 0, err
		}
		count += removed
		ids.First = end + 1
	}
	return count, ids.First, nil
}

// DiscardKey is DiscardAll for the rejects of one row. It searches them without a lock, and
// removes what it finds in each page with a transaction of its own.
func (s *Service) DiscardKey(ctx context.Context, t *catalog.Stream, parts []string, through int64, memory *mempool.Reservation) (total int64, err error) {
	_, key, err := t.Table.ParseKey(parts)
	if err != nil {
		return 0, fault.New(fault.InvalidParameter, "key: %w", err)
	}
	tally, err := s.db.TallyRejects(ctx, t.Name)
	if err != nil {
		return 0, err
	}
	reserve := func(bytes int) error { return memory.Ensure(scanGrowth * bytes) }
	err = s.db.ScanRejects(ctx, t.Name, min(through, tally.LastID), reserve, func(rejects []database.Reject) error {
		var ids []int64
		for _, r := range rejects {
			if t.Table.HasKey(r.Write, key) {
				ids = append(ids, r.ID)
			}
		}
		if len(ids) == 0 {
			return nil
		}
		count, err := s.discardIDs(ctx, t.Name, ids)
		total += count
		return err
	})
	return total, err
}

func (s *Service) discardIDs(ctx context.Context, name string, ids []int64) (int64, error) {
	return s.discard(ctx, name, func(ctx context.Context, tx *database.Tx) (int64, error) {
		return tx.RemoveRejectsByID(ctx, ids)
	})
}

// discard runs remove in a transaction, and notes its count in the history. The note
// names no key, since a discard by key is meant to leave no trace of it.
func (s *Service) discard(ctx context.Context, name string, remove func(context.Context, *database.Tx) (int64, error)) (int64, error) {
	var count int64
	err := s.locker.TransactOn(ctx, name, func(ctx context.Context, tx *database.Tx, _ *catalog.Stream) (err error) {
		count, err = remove(ctx, tx)
		if err != nil {
			return err
		}
		if count == 0 {
			return checkpoint.ErrRollBack
		}
		return tx.AddEvent(ctx, struct {
			checkpoint.Event
			Discarded int64 `json:"discarded"`
		}{checkpoint.NewEvent("discard"), count})
	})
	if err != nil {
		return 0, err
	}
	return count, nil
}
