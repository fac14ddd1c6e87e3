package database

import (
	"context"
	"time"
)

// TxTimeout is how long a transaction may go without progress. Batches aim at a few seconds.
const TxTimeout = 2 * time.Minute

type watchdogKey struct{}

// Watch returns the context for one transaction. It ends when TxTimeout has passed since the
// last Tx.Try or ConstraintCheck.Ask. A fixed deadline would never let a direct request of many refused
// writes be applied, since each is tried alone and such a request cannot be split.
func Watch(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	watchdog := time.AfterFunc(TxTimeout, func() { cancel(context.DeadlineExceeded) })
	return context.WithValue(ctx, watchdogKey{}, watchdog), func() {
		watchdog.Stop()
		cancel(nil)
	}
}

func progress(ctx context.Context) {
	if watchdog, ok := ctx.Value(watchdogKey{}).(*time.Timer); ok {
		watchdog.Reset(TxTimeout)
	}
}
