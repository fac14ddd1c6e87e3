package updater

import (
	"context"
	"errors"
	"slices"
	"time"

	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/target"
)

var errWaitsForWindow = fault.New(fault.Backlog, "a foreign key involves a table whose queued writes wait for its window")

// A wholeFunc applies writes that are not in the queue, and so cannot be split among
// transactions. It is given a job that lacks only its Source.
type wholeFunc func(context.Context, *target.Tx, apply.Job) error

// applyWhole runs work in a transaction on a declared table. If a foreign key blocks it, it
// updates the related tables once and runs it again.
func (u *Updater) applyWhole(ctx context.Context, name string, work wholeFunc) error {
	err := u.tryWhole(ctx, name, work, time.Time{})
	if _, blocked := errors.AsType[*apply.Blocked](err); !blocked {
		return err
	}
	related, err := u.related(ctx, name)
	if err != nil {
		return err
	}
	// If one cannot be updated, the write becomes a reject that can be retried.
	outcomes := u.UpdateAll(ctx, related, Options{inWindowsOnly: respectsWindows(ctx)})
	if slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.Report.deferred }) {
		return errWaitsForWindow
	}
	return u.tryWhole(ctx, name, work, apply.Forever)
}

func (u *Updater) tryWhole(ctx context.Context, name string, work wholeFunc, orphans time.Time) error {
	memory := u.memory.Reserve()
	defer memory.Release()
	return apply.WithMemory(ctx, &memory, func() error {
		return u.transactOn(ctx, name, func(ctx context.Context, tx *target.Tx, t *catalog.Table) error {
			defer memory.Release()
			if _, err := catalog.Declared(t, nil); err != nil {
				return err
			}
			t, err := u.Catalog.Current(ctx, tx)
			if err != nil {
				return err
			}
			budget := apply.Budget{Bytes: u.Budget.Bytes, Spill: true}
			return work(ctx, tx, apply.Job{Table: t.Table, Budget: budget, Memory: &memory, Orphans: orphans})
		})
	})
}
