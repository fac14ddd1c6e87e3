package updater

import (
	"context"
	"time"

	"mergeq/service/progress"
	"mergeq/target"
)

// keepFailureTimeout is short, since the failure may be the database's own.
const keepFailureTimeout = time.Second

// Conclude makes known how a table's update ended. A failure also goes into the checkpoint,
// so that it outlasts the offset store. The next batch that commits removes it from there.
func (u *Updater) Conclude(ctx context.Context, name string, err error) {
	u.Board.Conclude(ctx, name, err)
	if err == nil {
		return
	}
	failure := progress.FailureOf(err)
	ctx, cancel := context.WithTimeout(ctx, keepFailureTimeout)
	defer cancel()
	err = u.Transact(ctx, name, func(_ context.Context, tx *target.Tx) error {
		if tx.Checkpoint.Failure == failure {
			return ErrRollBack
		}
		tx.Checkpoint.Failure = failure
		return nil
	})
	if err != nil {
		u.Log.Debug("failure not stored", "table", name, "error", err)
	}
}

// failingWait returns a lockWait that shows a table as failing while it is stuck.
func (u *Updater) failingWait(name string) *lockWait {
	return &lockWait{onStuck: func(ctx context.Context, err error) { u.Board.Conclude(ctx, name, err) }}
}
