package updater

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"mergeq/target"
)

const (
	// The pause between tries doubles from firstPause to longestPause. The application has the rows meanwhile.
	firstPause   = 100 * time.Millisecond
	longestPause = time.Second
	// stuckAfter is longer than a batch, which may be the blocker when two tables share a target.
	stuckAfter  = 6 * time.Second
	giveUpAfter = 20 * time.Second
)

// A lockWait is one piece of work's tries at a lock that another transaction holds.
// The zero lockWait has met none.
type lockWait struct {
	// onStuck, if set, hears of each try that fails after stuckAfter.
	onStuck func(context.Context, error)

	since time.Time
	pause time.Duration
	// blocker describes the lock's holder, once that has been seen.
	blocker string
}

func (w *lockWait) blocked() bool { return !w.since.IsZero() }

// reset notes that the lock is no longer in the way.
func (w *lockWait) reset() { *w = lockWait{onStuck: w.onStuck} }

// backOff pauses after a try that failed with cause. It returns an error if there should be no more.
func (w *lockWait) backOff(ctx context.Context, cause error) error {
	if !w.blocked() {
		w.since = time.Now()
	}
	err := fmt.Errorf("blocked by %s: %w", cmp.Or(w.blocker, "another transaction"), cause)
	switch waited := time.Since(w.since); {
	case waited >= giveUpAfter:
		return err
	case waited >= stuckAfter && w.onStuck != nil:
		w.onStuck(ctx, err)
	}
	w.pause = min(max(2*w.pause, firstPause), longestPause)
	select {
	case <-time.After(w.pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// watch asks who is blocking a try until stop is called. The database can tell only while the try is waiting.
func (w *lockWait) watch(ctx context.Context, ask func(context.Context) (string, error)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			select {
			case <-time.After(target.LockWait / 3):
			case <-ctx.Done():
				return
			}
			// Cancelling a question would cost its connection, so it gets a short time to finish.
			askCtx, done := context.WithTimeout(context.WithoutCancel(ctx), target.LockWait)
			blocker, _ := ask(askCtx) // Without an answer the message only says less.
			done()
			if blocker != "" {
				w.blocker = blocker
				return
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}
