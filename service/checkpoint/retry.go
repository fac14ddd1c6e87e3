package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"mergeq/database"
	"mergeq/internal/ctxtime"
)

const (
	// The pause between tries at a lock doubles from firstPause to longestPause. The application has the rows meanwhile.
	firstPause   = 100 * time.Millisecond
	longestPause = time.Second
	// stuckAfter is how long a lock may be in the way before the stream is shown as failing. It is longer than a batch,
	// since another stream's batch may hold the lock when two tables share a target.
	stuckAfter  = 6 * time.Second
	giveUpAfter = 20 * time.Second
	// maxConflicts is how often one transaction is run again after losing to another, as in a deadlock.
	maxConflicts = 5
)

// A Retry decides whether a transaction that failed is run again, and pauses before that.
// It belongs to one piece of work, which may span transactions. The zero Retry is ready to use.
type Retry struct {
	// onStuck, if set, hears of each try at a lock that fails after stuckAfter.
	onStuck func(context.Context, error)

	conflicts int
	// blockedSince is when the work first met the lock that is in its way, or zero.
	blockedSince time.Time
	pause        time.Duration
	// blocker describes the lock's holder, once that has been seen.
	blocker string
}

// NewRetry returns a Retry that shows a stream as failing while a lock has it stuck.
func (p *Publisher) NewRetry(name string) *Retry {
	return &Retry{onStuck: func(ctx context.Context, err error) { p.PublishFailure(ctx, name, err) }}
}

// After returns nil if the transaction that failed with err should be run again, and
// otherwise the error to give up with. The transaction must have been released.
func (r *Retry) After(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, database.ErrLocked):
		return r.backOff(ctx, err)
	case errors.Is(err, database.ErrConflict) && r.conflicts < maxConflicts:
		r.conflicts++
		return nil
	default:
		return err
	}
}

// Unblocked notes that the lock is no longer in the way, so that the next one gets the full time.
func (r *Retry) Unblocked() { *r = Retry{onStuck: r.onStuck} }

func (r *Retry) blocked() bool { return !r.blockedSince.IsZero() }

func (r *Retry) backOff(ctx context.Context, cause error) error {
	if !r.blocked() {
		r.blockedSince = time.Now()
	}
	err := fmt.Errorf("blocked by %s: %w", cmp.Or(r.blocker, "another transaction"), cause)
	waited := time.Since(r.blockedSince)
	if waited >= giveUpAfter {
		return err
	}
	if waited >= stuckAfter && r.onStuck != nil {
		r.onStuck(ctx, err)
	}
	r.pause = min(max(2*r.pause, firstPause), longestPause)
	return ctxtime.Sleep(ctx, r.pause)
}

// findBlocker asks who holds the lock, again and again until stop is called.
// It runs beside a try, because the database can tell only while that is waiting.
func (r *Retry) findBlocker(ctx context.Context, ask func(context.Context) (string, error)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var asking sync.WaitGroup
	asking.Go(func() {
		for ctxtime.Sleep(ctx, database.LockWait/3) == nil {
			// Cancelling a question would cost its connection, so it gets a short time to finish.
			askCtx, done := context.WithTimeout(context.WithoutCancel(ctx), database.LockWait)
			blocker, _ := ask(askCtx) // Without an answer the message only says less.
			done()
			if blocker != "" {
				r.blocker = blocker
				return
			}
		}
	})
	return func() {
		cancel()
		asking.Wait()
	}
}
