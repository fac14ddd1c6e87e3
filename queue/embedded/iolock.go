package embedded

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"
)

var errStalled = errors.New("the queue's disk is not answering")

// An ioLock lets a fixed number of jobs work on the file at once, in order of arrival.
// run takes one of its slots, and gives up on a disk that hangs. lock takes them all, and never gives up.
type ioLock struct {
	slots        *semaphore.Weighted
	slotCount    int64
	stallTimeout time.Duration
}

func newIOLock(slotCount int64, stallTimeout time.Duration) ioLock {
	return ioLock{slots: semaphore.NewWeighted(slotCount), slotCount: slotCount, stallTimeout: stallTimeout}
}

// run calls job while holding a slot. Nothing can interrupt a system call on a hung disk, so the job gets its own
// goroutine, and goes on if run times out or is cancelled. The caller may read what the job sets only if run returns nil.
func (l ioLock) run(ctx context.Context, job func(context.Context) error) error {
	waitCtx, cancel := context.WithTimeoutCause(ctx, l.stallTimeout, errStalled)
	defer cancel()
	if l.slots.Acquire(waitCtx, 1) != nil {
		return context.Cause(waitCtx)
	}
	done := make(chan error, 1)
	go func() {
		defer l.slots.Release(1)
		done <- job(context.WithoutCancel(ctx))
	}()
	select {
	case err := <-done:
		return err
	case <-waitCtx.Done():
		return context.Cause(waitCtx)
	}
}

// lock waits for the running jobs, however long they take, and holds back new ones.
func (l ioLock) lock() {
	_ = l.slots.Acquire(context.Background(), l.slotCount) // It fails only on cancellation.
}

func (l ioLock) unlock() { l.slots.Release(l.slotCount) }
