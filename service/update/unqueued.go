package update

import (
	"context"
	"errors"
	"slices"
	"time"

	"mergeq/database"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/fault"
)

var (
	errWaitsForWindow = fault.New(fault.Backlog, "a foreign key involves a table whose queued writes wait for its window")
	errNoTable        = fault.New(fault.Backlog, "the stream has no table to apply writes to: declare one first")
)

// An UnqueuedFunc applies writes that are not in the queue: a direct request, or rejects that are being retried. No
// checkpoint can record that only some of them were applied, so they cannot be split among transactions. It is given a
// job that lacks only its Source, and may be called more than once.
type UnqueuedFunc func(context.Context, *database.Tx, apply.Job) error

// ApplyUnqueued runs fn in a transaction on a declared stream. If a foreign key blocks one of
// its writes, it updates the related tables once, and runs fn again with orphans rejected.
func (u *Updater) ApplyUnqueued(ctx context.Context, name string, fn UnqueuedFunc) error {
	err := u.transactUnqueued(ctx, name, fn, time.Time{})
	if _, blocked := errors.AsType[*apply.ForeignKeyError](err); !blocked {
		return err
	}
	related, err := u.findRelated(ctx, name)
	if err != nil {
		return err
	}
	// If one cannot be updated, the write becomes a reject that can be retried.
	outcomes := u.UpdateAll(ctx, related.others, Options{keepOwnWindows: respectsWindows(ctx)})
	if slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.Report.waitsForWindow }) {
		return errWaitsForWindow
	}
	return u.transactUnqueued(ctx, name, fn, apply.RejectAllOrphans)
}

func (u *Updater) transactUnqueued(ctx context.Context, name string, fn UnqueuedFunc, rejectOrphansUntil time.Time) error {
	memory := u.memory.Reserve()
	defer memory.Release()
	body := func(ctx context.Context, tx *database.Tx, stream *catalog.Stream) error {
		defer memory.Release() // A transaction that backs off from a lock must not sit on its memory.
		if _, err := catalog.RequireDeclared(stream, nil); err != nil {
			return err
		}
		stream, err := u.catalog.Current(ctx, tx)
		if err != nil {
			return err
		}
		if len(stream.Tables) == 0 {
			return errNoTable
		}
		budget := apply.Budget{Bytes: u.budget.Bytes, StoreWhenFull: true}
		return fn(ctx, tx, apply.Job{
			Router: stream.Router, Budget: budget, Memory: &memory, DedupCache: u.dedupCache, RejectOrphansUntil: rejectOrphansUntil,
		})
	}
	return apply.RetryWithMemory(ctx, &memory, func() error { return u.locker.TransactOn(ctx, name, body) })
}
