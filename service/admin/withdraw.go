package admin

import (
	"context"
	"errors"
	"fmt"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/update"
)

// erasePage is how many rejects and memos one transaction of a purge deletes.
const erasePage = 20_000

// Withdraw ends a table's declaration, unless writes are queued. Its rows, topic, checkpoint
// and rejects stay. Writes that other servers accept before they notice are still applied.
func (s *Service) Withdraw(ctx context.Context, name string) error {
	if _, err := s.catalog.Get(ctx, name); err != nil {
		return err
	}
	return s.withdraw(ctx, name, false)
}

func (s *Service) withdraw(ctx context.Context, name string, force bool) error {
	return s.alter(ctx, name, func(ctx context.Context, tx *database.Tx, d database.Declaration) error {
		if d.Withdrawn {
			return checkpoint.ErrRollBack
		}
		if !force {
			if err := s.checkEmpty(ctx, tx); err != nil {
				return err
			}
		}
		d.Withdrawn = true
		return tx.Declare(d)
	})
}

// Purge withdraws a table, if it is not already, and removes its topic, rejects, idempotency keys,
// remembered deletes and history. The user's rows stay, and so does the last definition, which
// bounds what a limited token may declare. force drops the records that have not been applied.
// After an error, calling it again goes on from where it stopped.
func (s *Service) Purge(ctx context.Context, name string, force bool) error {
	if _, err := s.catalog.GetOrWithdrawn(ctx, name); err != nil {
		return err
	}
	if err := s.withdraw(ctx, name, force); err != nil {
		return err
	}
	if err := awaitNotice(ctx); err != nil {
		return err
	}
	if !force {
		// Other servers may have accepted writes meanwhile. If they cannot be applied, deleteTopic says so.
		_, _ = s.updater.Update(ctx, name, update.Options{})
	}

	// The topic goes first, so that no update can apply a record whose idempotency key is gone.
	err := s.alterWithdrawn(ctx, name, func(ctx context.Context, tx *database.Tx, _ database.Declaration) error {
		return s.deleteTopic(ctx, tx, force)
	})
	if err != nil {
		return err
	}
	// This can take minutes, so it runs outside any transaction. In SQLite one would lock the user's tables.
	if err := s.queue.Erase(ctx); err != nil {
		return fmt.Errorf("queue: %w", err)
	}
	for done := false; err == nil && !done; {
		err = s.alterWithdrawn(ctx, name, func(ctx context.Context, tx *database.Tx, d database.Declaration) (err error) {
			done, err = erase(ctx, tx, d)
			return err
		})
	}
	if err == nil {
		s.publisher.ClearFailure(ctx, name)
	}
	return err
}

func (s *Service) deleteTopic(ctx context.Context, tx *database.Tx, force bool) error {
	if !force {
		if err := s.checkEmpty(ctx, tx); err != nil {
			return err
		}
	}
	if err := s.queue.Delete(ctx, s.catalog.Topic(tx.Name)); err != nil {
		return fmt.Errorf("queue: %w", err)
	}
	// The counters go on, so that a request that names a seek or a reject of this table cannot hit the next one's.
	old := tx.Checkpoint
	tx.Checkpoint = database.Checkpoint{Serial: old.Serial, Seeks: old.Seeks + 1, Rejects: old.Rejects, LastRejectID: old.LastRejectID, Events: old.Events}
	return nil
}

// erase removes a page of what the ledger holds, and marks the table as purged with the last.
func erase(ctx context.Context, tx *database.Tx, d database.Declaration) (done bool, err error) {
	done, err = tx.Erase(ctx, erasePage)
	if err != nil || !done {
		return false, err
	}
	d.Purged = true
	return true, tx.Declare(d)
}

// checkEmpty returns an error if the table has records that have not been applied.
func (s *Service) checkEmpty(ctx context.Context, tx *database.Tx) error {
	log, err := checkpoint.Describe(ctx, s.queue, s.catalog.Topic(tx.Name))
	if err != nil && !errors.Is(err, queue.ErrNoTopic) {
		return err
	}
	if depth := log.Depth(&tx.Checkpoint); depth > 0 {
		return fault.New(fault.Backlog, "%d records are queued: update the table first, seek past them, or drop them with purge=true and force=true", depth)
	}
	return nil
}

type alterFunc func(context.Context, *database.Tx, database.Declaration) error

// alter runs a transaction on a table's declaration, and brings this server's catalog up to date.
func (s *Service) alter(ctx context.Context, name string, fn alterFunc) error {
	var entry *database.Entry
	err := s.locker.Transact(ctx, name, func(ctx context.Context, tx *database.Tx) error {
		entry = &tx.Entry
		d, err := tx.Declaration()
		if err != nil {
			return err
		}
		return fn(ctx, tx, d)
	})
	if err != nil {
		return err
	}
	if _, err := s.catalog.FromEntry(entry); !fault.Is(err, fault.NotFound) {
		return err
	}
	return nil
}

// alterWithdrawn is alter for a step of a purge, which must not touch a table that has been declared again.
func (s *Service) alterWithdrawn(ctx context.Context, name string, fn alterFunc) error {
	return s.alter(ctx, name, func(ctx context.Context, tx *database.Tx, d database.Declaration) error {
		if !d.Withdrawn {
			return fault.New(fault.Backlog, "the table was declared again during the purge, which has stopped")
		}
		return fn(ctx, tx, d)
	})
}
