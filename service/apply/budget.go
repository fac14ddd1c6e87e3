package apply

import (
	"context"
	"errors"
	"time"

	"mergeq/service/mempool"
)

// A Budget bounds a job's memory, time and writes. A job that reaches a bound ends early, and keeps its work.
type Budget struct {
	// Bytes is the memory for rows, ids, idempotency keys and rejects.
	Bytes int
	// Time is how long row locks may be held, or 0 for no limit. A job aims to end well within
	// it, and fails with ErrTooLong if the database is too slow for that.
	Time time.Duration
	// Writes is the most writes to take, or 0 for no limit.
	Writes int
	// StoreWhenFull stores the rows and goes on when memory runs out, for a job that cannot be split.
	StoreWhenFull bool
}

// chunkBytes is the usual size of a chunk. It is large enough to spread the cost of a load,
// and small enough that a few chunks can wait in memory.
func (b Budget) chunkBytes() int { return min(b.Bytes/32+1, 1<<20) }

// chunkWrites bounds a chunk of very short writes.
func (b Budget) chunkWrites() int { return max(b.chunkBytes()/64, 1) }

// keyBytes is the memory that ids and idempotency keys may keep however much the rows take.
func (b Budget) keyBytes() int { return b.Bytes / 4 }

// newRowBytes bounds the rows that one portion of writes adds, without their texts.
func (b Budget) newRowBytes() int { return b.Bytes / 4 }

// growthBytes bounds how far one portion's writes swell their rows, beyond what was reserved for the values just loaded.
func (b Budget) growthBytes() int { return b.Bytes / 4 }

// documentFactor is how many times its text a JSON value may take while it is being merged.
const documentFactor = 8

// loadBytes bounds the stored values that one load brings in, so that they fit in the budget once merged.
func (b Budget) loadBytes() int { return b.Bytes / documentFactor }

// reserve grows the job's Memory to so many bytes in all.
func (j *Job) reserve(bytes int) error {
	if j.Memory != nil && j.Memory.Ensure(bytes) != nil {
		return &NoMemoryError{Bytes: bytes}
	}
	return nil
}

// A NoMemoryError means that other work holds the memory that a job needs.
type NoMemoryError struct {
	// Bytes is the size of the reservation that the job asked for.
	Bytes int
}

func (e *NoMemoryError) Error() string { return mempool.ErrExhausted.Error() }
func (e *NoMemoryError) Unwrap() error { return mempool.ErrExhausted }

// Await waits in line for twice the memory that the job asked for, so that its next try gets further.
// The caller must hold no lock.
func (e *NoMemoryError) Await(ctx context.Context, memory *mempool.Reservation) error {
	return memory.Await(ctx, 2*e.Bytes)
}

// RetryWithMemory calls fn, which runs a job under a reservation. Whenever that fails with a *NoMemoryError,
// it waits in line for memory, and calls fn again. fn must hold no lock when it returns.
func RetryWithMemory(ctx context.Context, memory *mempool.Reservation, fn func() error) error {
	for {
		err := fn()
		noMemory, ok := errors.AsType[*NoMemoryError](err)
		if !ok {
			return err
		}
		if err := noMemory.Await(ctx, memory); err != nil {
			return err
		}
	}
}

// ErrTooLong means that a job was cut off at its Budget.Time, to release its row locks.
var ErrTooLong = errors.New("the batch held its rows for too long")

// A clock measures how long a job has held row locks. It starts with the first write, since
// no row is locked while the job waits for that. Only Run's goroutine uses it.
type clock struct {
	budget   Budget
	cancel   context.CancelCauseFunc
	started  time.Time
	deadline *time.Timer
	// idle is the time since the start that was spent waiting for the source.
	idle time.Duration
}

// newClock returns a context that ends with ErrTooLong when the time is up.
func newClock(ctx context.Context, budget Budget) (context.Context, *clock) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, &clock{budget: budget, cancel: cancel}
}

func (c *clock) start() {
	c.started = time.Now()
	// A job of one write cannot be made smaller, so it takes the time that it needs.
	if c.budget.Time > 0 && c.budget.Writes != 1 {
		c.deadline = time.AfterFunc(c.budget.Time, func() { c.cancel(ErrTooLong) })
	}
}

// beginPass returns when a pass that begins now should take no more writes, or the zero time
// for never. Each pass gets two fifths of the time that is left, and the rest is for storing its rows.
func (c *clock) beginPass() (due time.Time) {
	if c.started.IsZero() {
		c.start()
	}
	if c.budget.Time == 0 {
		return time.Time{}
	}
	left := c.budget.Time - time.Since(c.started)
	return time.Now().Add(left * 2 / 5)
}

// noteIdle notes a wait for the source that has just ended.
func (c *clock) noteIdle(since time.Time) {
	if !c.started.IsZero() {
		c.idle += time.Since(since)
	}
}

// busy returns the time since the start that was not spent waiting for the source.
func (c *clock) busy() time.Duration {
	if c.started.IsZero() {
		return 0
	}
	return time.Since(c.started) - c.idle
}

func (c *clock) stop() {
	if c.deadline != nil {
		c.deadline.Stop()
	}
	c.cancel(nil)
}
