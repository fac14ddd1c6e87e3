package inspect

import (
	"context"
	"errors"

	"mergeq/database"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/dedup"
	"mergeq/service/fault"
	"mergeq/service/mempool"
	"mergeq/table"
)

// pendingAttempts allows for updates, trims and new definitions that overtake the read.
const pendingAttempts = 5

// Pending returns the row with a key as it will be once its queued writes are applied, paused
// ones too, and reserves its memory. It reads the row and the checkpoint at one moment, and folds
// the later writes in memory. So it takes no lock, and cannot foresee constraints or triggers.
// The writes come from the stream's tail, or from the log if the tail has no room for them.
func (s *Service) Pending(ctx context.Context, name string, key []string, reservation *mempool.Reservation) (Page, error) {
	release, err := s.slots.pendingOfTable.acquire(ctx, name)
	if err != nil {
		return Page{}, err
	}
	defer release()

	read := &pendingRead{Service: s, name: name, keyParts: key, reservation: reservation}
	stopDescribing := read.describeAhead(ctx)
	defer stopDescribing()
	// If the table is locked, the read waits here, where it holds up no other table.
	read.fresh, err = s.catalog.FreshTable(ctx, name)
	if err != nil {
		return Page{}, err
	}
	if err := s.slots.pending.Acquire(ctx, 1); err != nil {
		return Page{}, err
	}
	defer s.slots.pending.Release(1)

	var page Page
	err = s.memoryWaiter.run(ctx, reservation, func(memory *pageMemory) (err error) {
		page, err = read.runWithRetries(ctx)
		if err != nil {
			return err
		}
		if len(page.Rows) > 0 && !memory.addRow(page.Rows[0]) {
			page.Rows = nil // The waiter waits for the memory, and then reads again.
		}
		return nil
	})
	if err != nil {
		return Page{}, err
	}
	return page, nil
}

// A pendingRead is one call of Pending.
type pendingRead struct {
	*Service
	name        string
	keyParts    []string
	reservation *mempool.Reservation

	// fresh is the table as Pending first read it, and ahead delivers the log that describeAhead asked for. The first
	// observation uses them up, and later ones ask again.
	fresh *catalog.Table
	ahead chan description
}

// runWithRetries starts the read again while it lacks memory, or other work overtakes it.
func (r *pendingRead) runWithRetries(ctx context.Context) (page Page, err error) {
	for range pendingAttempts {
		err = apply.RetryWithMemory(ctx, r.reservation, func() (err error) {
			page, err = r.run(ctx)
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

func (r *pendingRead) run(ctx context.Context) (Page, error) {
	seen, err := r.observe(ctx)
	if err != nil {
		return Page{}, err
	}
	folded, err := r.foldTail(ctx, seen)
	if errors.Is(err, errTailFull) {
		folded, err = r.foldLog(ctx, seen)
	}
	if err != nil {
		return Page{}, err
	}
	page := Page{Table: folded.table}
	if folded.row != nil {
		page.Rows = []table.Row{folded.row}
	}
	return page, nil
}

// foldTail folds the row's writes from its stream's tail, after bringing that up to date.
func (r *pendingRead) foldTail(ctx context.Context, seen *observation) (*pendingStore, error) {
	t, err := r.tails.acquire(ctx, seen)
	if err != nil {
		return nil, err
	}
	defer t.release()
	if t.contradicts(seen) {
		// Another read may have moved the tail past this observation while this one waited for it. No read can do so
		// now, so a new observation settles whether the tail is really out of date.
		seen, err = r.observe(ctx)
		if err != nil {
			return nil, err
		}
	}
	if err := t.catchUp(ctx, r, seen); err != nil {
		return nil, err
	}
	if err := r.foldHotRows(ctx, t, seen.table); err != nil {
		return nil, err
	}
	return t.fold(ctx, r.job(), &seen.storedRow)
}

// foldHotRows folds ahead the rows that have gathered many writes, so that the first read of one is as quick as any other.
func (r *pendingRead) foldHotRows(ctx context.Context, t *tail, shown *catalog.Table) error {
	for hot := range t.takeHotRows(shown.Name) {
		stored, err := r.readStored(ctx, shown, hot.keyRow, hot.key)
		if err != nil {
			return err
		}
		if _, err := t.fold(ctx, r.job(), &stored); err != nil {
			return err
		}
	}
	return nil
}

// foldLog reads the whole backlog, and folds the row's writes as they pass.
func (r *pendingRead) foldLog(ctx context.Context, seen *observation) (*pendingStore, error) {
	job := r.jobFrom(seen, &seen.checkpoint)
	job.OnlyTable = r.name
	job.OnlyKey = seen.key
	db := apply.Database{Rows: seen.store, Ledger: seen.store, Collator: r.db, Dedup: r.dedupStorage(seen.table.Stream)}
	_, err := apply.Run(ctx, db, job)
	return seen.store, err
}

// job returns a job with only its bounds.
func (r *pendingRead) job() apply.Job {
	return apply.Job{Budget: apply.Budget{Bytes: r.batchBytes, StoreWhenFull: true}, Memory: r.reservation}
}

// jobFrom returns the job that reads an observed log from a checkpoint to its end.
func (r *pendingRead) jobFrom(seen *observation, from *database.Checkpoint) apply.Job {
	job := r.job()
	job.Router = seen.table.Stream.Router
	job.RouterFor = r.catalog.Revisions(seen.table.Stream, from).RouterFor
	job.Receives = apply.ReceiversAt(from)
	job.Source = checkpoint.Backlog{Log: &seen.log, Checkpoint: from, Ends: seen.log.Ends()}.Read
	job.From = from.Partitions
	job.DedupCache = r.dedupCache
	return job
}

func (r *pendingRead) dedupStorage(stream *catalog.Stream) dedup.Storage {
	return dedup.Storage{Snapshot: dedup.Snapshots(r.db, stream.Name)}
}
