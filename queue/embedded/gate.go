package embedded

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"
)

var errStalled = errors.New("the queue's disk is not answering")

// A gate lets a fixed number of jobs work on the file at once, in order of arrival.
type gate struct {
	slots    *semaphore.Weighted
	width    int64
	patience time.Duration
}

func newGate(width int64, patience time.Duration) gate {
	return gate{semaphore.NewWeighted(width), width, patience}
}

// do runs job in its turn. Nothing can interrupt a system call on a hung disk, so the job
// gets its own goroutine, and may outlive an error: read what it sets only after nil.
func (g gate) do(ctx context.Context, job func(context.Context) error) error {
	wait, cancel := context.WithTimeoutCause(ctx, g.patience, errStalled)
	defer cancel()
	if g.slots.Acquire(wait, 1) != nil {
		return context.Cause(wait)
	}
	done := make(chan error, 1)
	go func() {
		defer g.slots.Release(1)
		done <- job(context.WithoutCancel(ctx))
	}()
	select {
	case err := <-done:
		return err
	case <-wait.Done():
		return context.Cause(wait)
	}
}

// lock waits for the running jobs, however long they take, and holds back new ones.
func (g gate) lock() {
	_ = g.slots.Acquire(context.Background(), g.width) // It fails only on cancellation.
}

func (g gate) unlock() { g.slots.Release(g.width) }
