package inspect

import (
	"context"
	"errors"

	"mergeq/database"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/mempool"
	"mergeq/table"
)

// pendingAttempts allows for updates, trims and new definitions that overtake the read.
const pendingAttempts = 5

// Pending returns the row with a key as it will be once its queued writes are applied, paused
// ones too, and reserves its memory. It reads the row and the checkpoint at one moment, and folds
// the later records in memory. So it takes no lock, and cannot foresee constraints or triggers.
func (s *Service) Pending(ctx context.Context, name string, key []string, memory *mempool.Reservation) (Page, error) {
	release, err := tablePendingReaders.acquire(ctx, name)
	if err != nil {
		return Page{}, err
	}
	defer release()
	// If the table is locked, the read waits here, where it holds up no other table.
	if _, err := s.catalog.Fresh(ctx, name); err != nil {
		return Page{}, err
	}
	if err := pendingReaders.Acquire(ctx, 1); err != nil {
		return Page{}, err
	}
	defer pendingReaders.Release(1)
	return metered(ctx, memory, func(held *meter) (Page, error) {
		page, err := s.settledPending(ctx, name, key, memory)
		if len(page.Rows) > 0 && !admitRow(held, page.Rows[0]) {
			page.Rows = nil
		}
		return page, err
	})
}

// settledPending starts the read again while other work overtakes it.
func (s *Service) settledPending(ctx context.Context, name string, key []string, memory *mempool.Reservation) (page Page, err error) {
	for range pendingAttempts {
		err = apply.RetryWithMemory(ctx, memory, func() (err error) {
			page, err = s.pending(ctx, name, key, memory)
			return err
		})
		if !mayBeOvertaken(err) {
			break
		}
	}
	return page, err
}

// mayBeOvertaken reports whether a read's error can come from its holding no lock. The log may have been
// trimmed since the snapshot, or have got a record of a definition that is newer than the read's.
func mayBeOvertaken(err error) bool {
	_, unreadable := errors.AsType[*catalog.Unreadable](err)
	return unreadable || errors.Is(err, checkpoint.ErrLogMoved) || fault.Is(err, fault.Gap)
}

func (s *Service) pending(ctx context.Context, name string, parts []string, memory *mempool.Reservation) (Page, error) {
	t, err := s.catalog.Fresh(ctx, name)
	if err != nil {
		return Page{}, err
	}
	key, canonical, err := t.Table.ParseKey(parts)
	if err != nil {
		return Page{}, fault.New(fault.InvalidParameter, "key: %w", err)
	}
	store := newRowStore(s.db, t.Table, memory)
	var cp database.Checkpoint
	err = s.db.Snapshot(ctx, name, func(ctx context.Context, view *database.View) error {
		cp = checkpoint.Resumed(view.Checkpoint)
		return store.fill(ctx, view, key, canonical)
	})
	if err != nil {
		return Page{}, err
	}
	if err := s.foldBacklog(ctx, t, &cp, store, canonical, memory); err != nil {
		return Page{}, err
	}
	page := Page{Table: t.Table}
	if store.row != nil {
		page.Rows = []table.Row{store.row}
	}
	return page, nil
}

func (s *Service) foldBacklog(ctx context.Context, t *catalog.Stream, cp *database.Checkpoint, store *rowStore, key string, memory *mempool.Reservation) error {
	// The log is described after the snapshot, so that it reaches at least as far as the checkpoint.
	log, err := checkpoint.Describe(ctx, s.queue, t.Topic)
	if err != nil {
		return err
	}
	if err := log.Check(cp); err != nil {
		return err
	}
	backlog := checkpoint.Backlog{Log: &log, Checkpoint: cp, Ends: log.Ends()}
	_, err = apply.Run(ctx, apply.Database{Rows: store, Ledger: store}, apply.Job{
		Table: t.Table, TableFor: s.catalog.Revisions(t, cp).TableFor, OnlyKey: key,
		Source: backlog.Read, From: cp.Partitions,
		Budget: apply.Budget{Bytes: s.batchBytes, StoreWhenFull: true}, Memory: memory,
	})
	return err
}
