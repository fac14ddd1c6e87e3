package updater

import (
	"context"
	"errors"

	"mergeq/service/catalog"
	"mergeq/target"
)

// ErrRollBack makes Transact roll back and return nil.
var ErrRollBack = errors.New("roll back")

// A txFunc is the body of a transaction. It may run several times.
type txFunc = func(context.Context, *target.Tx) error

// Transact runs fn with a table's entry locked, commits, and then advances the offset store.
// fn runs again if the transaction loses to another, or finds something locked.
func (u *Updater) Transact(ctx context.Context, name string, fn txFunc) error {
	return u.transact(ctx, name, new(lockWait), fn)
}

func (u *Updater) transact(ctx context.Context, name string, wait *lockWait, fn txFunc) error {
	for conflicts := 0; ; {
		checkpoint, err := u.attempt(ctx, name, wait, fn)
		switch {
		case err == nil:
			u.Board.Post(context.WithoutCancel(ctx), name, checkpoint)
			return nil
		case errors.Is(err, ErrRollBack):
			return nil
		case errors.Is(err, target.ErrLocked):
			if err := wait.backOff(ctx, err); err != nil {
				return err
			}
		case errors.Is(err, target.ErrConflict) && conflicts < maxAttempts:
			conflicts++
		default:
			return err
		}
	}
}

func (u *Updater) attempt(ctx context.Context, name string, wait *lockWait, fn txFunc) (*target.Checkpoint, error) {
	semaphores := []chan struct{}{u.retries, u.lane(name).turn, u.slots}
	if !wait.blocked() {
		semaphores = semaphores[1:]
	}
	for _, semaphore := range semaphores {
		select {
		case semaphore <- struct{}{}:
			defer func() { <-semaphore }() // All are held until the transaction ends.
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if u.Guard != nil {
		if err := u.Guard(); err != nil {
			return nil, err
		}
	}
	if wait.blocked() {
		stop := wait.watch(ctx, func(ctx context.Context) (string, error) { return u.DB.Blocker(ctx, name) })
		defer stop()
	}

	ctx, cancel := target.Watch(ctx)
	defer cancel()
	tx, err := u.DB.Begin(ctx, name)
	if err != nil {
		return nil, err
	}
	defer tx.Release()
	if err := fn(ctx, tx); err != nil {
		return nil, err
	}
	return &tx.Checkpoint, tx.Commit(ctx)
}

// transactOn is Transact for a table that has a queue. It may be withdrawn.
func (u *Updater) transactOn(ctx context.Context, name string, fn func(context.Context, *target.Tx, *catalog.Table) error) error {
	if _, err := u.Catalog.GetQueue(ctx, name); err != nil {
		return err
	}
	return u.Transact(ctx, name, func(ctx context.Context, tx *target.Tx) error {
		t, err := u.Catalog.Adopt(&tx.Entry)
		if err != nil {
			return err
		}
		return fn(ctx, tx, t)
	})
}
