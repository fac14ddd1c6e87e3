package admin

import (
	"context"
	"errors"
	"fmt"

	"mergeq/database"
	"mergeq/internal/ctxtime"
	"mergeq/internal/plural"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/update"
)

// erasePage is how many rejects and dedup entries one transaction of a purge deletes.
const erasePage = 20_000

// Withdraw ends the declaration of a table or a stream, unless writes are queued. The rows, topic, checkpoint
// and rejects stay. Writes that other servers accept before they notice are still applied, though not to a
// table that has left a shared stream. A shared stream can be withdrawn only once it feeds no table.
func (s *Service) Withdraw(ctx context.Context, name string) error {
	declaration, err := s.lookUp(ctx, name)
	if err != nil {
		return err
	}
	if declaration.Withdrawn {
		return catalog.NotFound(name)
	}
	if stream := declaration.FedBy(); stream != "" {
		return s.leave(ctx, stream, name, false)
	}
	return s.markWithdrawn(ctx, name, false)
}

// Purge withdraws a table or a stream, if it is not already, and removes its topic, rejects, idempotency keys,
// remembered deletes and history. The user's rows stay, and so does the last definition, which
// bounds what a limited token may declare. force drops the records that have not been applied.
// After an error, calling it again goes on from where it stopped.
//
// A forced purge keeps the stream paused until deleteTopic resets the checkpoint. If it stops before
// that, the pause stays, also for a table that is then declared under the same name.
//
// A foreign topic is left as it is. So is all that belongs to the shared stream of a fed table: purging such a table erases its
// remembered deletes and its own rejects, and frees its name. With force it leaves without the queued writes, which the other tables still get.
func (s *Service) Purge(ctx context.Context, name string, force bool) error {
	declaration, err := s.lookUp(ctx, name)
	if err != nil {
		return err
	}
	if declaration.Purged {
		return catalog.NotFound(name)
	}
	if stream := declaration.FedBy(); stream != "" {
		return s.purgeFed(ctx, stream, name, force)
	}
	if err := s.markWithdrawn(ctx, name, force); err != nil {
		return err
	}

	// Other servers go on accepting writes until they notice.
	if err := ctxtime.Sleep(ctx, catalog.NoticePeriod); err != nil {
		return err
	}
	if !force {
		// If those writes cannot be applied, deleteTopic says so.
		_, _ = s.updater.Update(ctx, name, update.Options{})
	}

	// The topic goes first, so that no update can apply a record whose idempotency key is gone.
	if err := s.deleteTopic(ctx, name, force); err != nil {
		return err
	}
	// This can take minutes, so it runs outside any transaction. In SQLite one would lock the user's tables.
	if err := s.queue.Erase(ctx); err != nil {
		return fmt.Errorf("queue: %w", err)
	}
	if err := s.eraseLedger(ctx, name); err != nil {
		return err
	}
	s.updater.DedupCache().Forget(name)
	s.publisher.ClearFailure(ctx, name)
	return nil
}

// markWithdrawn withdraws a stream, if it is not already. A backlog is an error unless
// it is to be dropped, in which case the stream is also paused.
func (s *Service) markWithdrawn(ctx context.Context, name string, dropBacklog bool) error {
	return s.alter(ctx, name, func(ctx context.Context, tx *database.Tx, declaration database.Declaration) error {
		if err := checkFeedsNone(&declaration); err != nil {
			return err
		}
		if dropBacklog {
			// A withdrawn stream is updated automatically, which would apply the backlog before the topic is deleted.
			for p := range tx.Checkpoint.Partitions {
				tx.Checkpoint.Partitions[p].Paused = true
			}
		}
		switch {
		case declaration.Withdrawn && dropBacklog:
			return nil // Only the pause is new.
		case declaration.Withdrawn:
			return checkpoint.ErrRollBack
		case !dropBacklog && !declaration.Foreign(): // A foreign topic keeps its records, and may never be quiet.
			if err := s.checkNoBacklog(ctx, tx, &declaration); err != nil {
				return err
			}
		}
		declaration.Withdrawn = true
		return tx.Declare(declaration)
	})
}

// deleteTopic deletes a withdrawn stream's topic, unless that is foreign. It resets the checkpoint, which also ends any pause.
func (s *Service) deleteTopic(ctx context.Context, name string, force bool) error {
	return s.alterWithdrawn(ctx, name, func(ctx context.Context, tx *database.Tx, declaration database.Declaration) error {
		if !declaration.Foreign() {
			if !force {
				if err := s.checkNoBacklog(ctx, tx, &declaration); err != nil {
					return err
				}
			}
			if err := s.queue.Delete(ctx, s.catalog.OwnTopic(name)); err != nil {
				return fmt.Errorf("queue: %w", err)
			}
		}
		// The counters go on, so that a request that names a seek or a reject of this table cannot hit the next one's.
		old := tx.Checkpoint
		tx.Checkpoint = database.Checkpoint{
			Serial: old.Serial, Seeks: old.Seeks + 1, Rejects: old.Rejects, LastRejectID: old.LastRejectID,
			Events: old.Events, EventsByKind: old.EventsByKind,
		}
		return nil
	})
}

// eraseLedger removes what mergeq's own tables hold of a withdrawn stream, a page in each transaction.
// The last one also marks the stream as purged.
func (s *Service) eraseLedger(ctx context.Context, name string) error {
	done := false
	for !done {
		err := s.alterWithdrawn(ctx, name, func(ctx context.Context, tx *database.Tx, declaration database.Declaration) (err error) {
			done, err = tx.Erase(ctx, erasePage)
			if err != nil || !done {
				return err
			}
			declaration.Purged = true
			return tx.Declare(declaration)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// checkNoBacklog returns an error if the transaction's stream has records that have not been applied.
func (s *Service) checkNoBacklog(ctx context.Context, tx *database.Tx, declaration *database.Declaration) error {
	depth, err := s.depthOf(ctx, &tx.Entry, declaration)
	if err != nil || depth == 0 {
		return err
	}
	queued := plural.Are(depth, "record")
	switch {
	case declaration.Stream == nil:
		return fault.New(fault.Backlog,
			"%s queued: update the table first, seek past them, or drop them with purge=true and force=true", queued)
	case len(declaration.Tables) == 0:
		return fault.New(fault.Backlog,
			"%s queued for a first table: seek past them, or drop them with purge=true and force=true", queued)
	default:
		return fault.New(fault.Backlog,
			"%s queued in the stream %s: update it first, or leave them to its other tables with purge=true and force=true",
			queued, tx.Name)
	}
}

// depthOf counts the records that an entry's stream has not applied. A topic that is gone has none.
func (s *Service) depthOf(ctx context.Context, entry *database.Entry, declaration *database.Declaration) (int64, error) {
	log, err := checkpoint.Describe(ctx, s.queue, s.catalog.TopicOf(entry.Name, declaration))
	if err != nil && !errors.Is(err, queue.ErrNoTopic) {
		return 0, err
	}
	return log.Depth(&entry.Checkpoint), nil
}

var errDeclaredAgain = fault.New(fault.Backlog, "the name has just been declared again, so this request has stopped")

// An alterFunc is the body of a transaction that may change the declaration that it is given.
type alterFunc func(context.Context, *database.Tx, database.Declaration) error

// alter runs a transaction on a stream's declaration. It refuses a name that has become a fed table's.
func (s *Service) alter(ctx context.Context, name string, fn alterFunc) error {
	return s.transactOnEntry(ctx, name, func(ctx context.Context, tx *database.Tx, declaration database.Declaration) error {
		if declaration.FedBy() != "" {
			return errDeclaredAgain
		}
		return fn(ctx, tx, declaration)
	})
}

// transactOnEntry runs a transaction on a name's declaration, and brings this server's catalog up to date.
func (s *Service) transactOnEntry(ctx context.Context, name string, fn alterFunc) error {
	var entry *database.Entry
	err := s.locker.Transact(ctx, name, func(ctx context.Context, tx *database.Tx) error {
		entry = &tx.Entry
		declaration, err := tx.Declaration()
		if err != nil {
			return err
		}
		return fn(ctx, tx, declaration)
	})
	if err != nil {
		return err
	}
	_, err = s.catalog.FromEntry(entry)
	if fault.Is(err, fault.NotFound) || fault.Is(err, fault.FedByStream) {
		return nil // The name is no longer a stream's, and the catalog has dropped it.
	}
	return err
}

// alterWithdrawn is alter for a step of a purge, which must not touch a table that has been declared again.
func (s *Service) alterWithdrawn(ctx context.Context, name string, fn alterFunc) error {
	return s.alter(ctx, name, func(ctx context.Context, tx *database.Tx, declaration database.Declaration) error {
		if !declaration.Withdrawn {
			return fault.New(fault.Backlog, "the table was declared again during the purge, which has stopped")
		}
		return fn(ctx, tx, declaration)
	})
}
