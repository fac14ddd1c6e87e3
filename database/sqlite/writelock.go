package sqlite

import (
	"context"
	"time"
)

const (
	// longHold is the time from which a transaction counts towards maxStretch.
	longHold = 100 * time.Millisecond
	// maxStretch is how long such transactions may hold the file in all, before it is left free for a rest.
	maxStretch = 2 * time.Second
	// rest is a little longer than SQLite's waiters sleep between tries, so that each gets a turn.
	rest = 110 * time.Millisecond
)

// A writeLock queues this process's transactions, which SQLite would make poll for its lock.
// The application does have to poll, and a run of batches would lock it out. So the lock pauses now and then.
type writeLock struct {
	// held has an item while the lock is held, or the file is resting.
	held chan struct{}
	// since is when the holder took the lock, and stretch the sum of the long holds since the last rest.
	// Both belong to the holder.
	since   time.Time
	stretch time.Duration
}

func newWriteLock() *writeLock { return &writeLock{held: make(chan struct{}, 1)} }

func (l *writeLock) acquire(ctx context.Context) error {
	select {
	case l.held <- struct{}{}:
		l.since = time.Now()
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *writeLock) release() {
	if hold := time.Since(l.since); hold > longHold {
		l.stretch += hold
	}
	if l.stretch < maxStretch {
		<-l.held
		return
	}
	l.stretch = 0
	time.AfterFunc(rest, func() { <-l.held })
}
