package httpapi

import (
	"sync/atomic"
	"time"

	"mergeq/service/fault"
)

const (
	// bodyMemory bounds the bodies in flight, what they are converted to, and the records made of them.
	bodyMemory = 128 << 20
	// A request that holds more than largeClaim leaves the last smallReserve of the budget to smaller ones.
	largeClaim   = 1 << 20
	smallReserve = 8 << 20
	// maxMemoryWait is how long one request may wait for memory in all. It outlasts uploadPatience,
	// so that stalled uploads give way before a healthy one is refused.
	maxMemoryWait = 3 * time.Second
	// memoryPoll is how often a request that waits looks again.
	memoryPoll = 5 * time.Millisecond
)

var errNoBodyMemory = fault.New(fault.Busy, "the server is taking all the writes that it has memory for")

// A budget is the memory that requests' bodies share.
//
// Unlike the work that a mempool.Pool serves, a body grows as it arrives, and cannot give back what
// it has while it waits for more. So the budget refuses a request if waiting could end in a deadlock.
type budget struct {
	limit int64
	used  atomic.Int64
	// waiters counts the requests that wait for memory, and heldByWaiters is the part of used that they hold.
	waiters       atomic.Int64
	heldByWaiters atomic.Int64
}

// wanted reports whether a request is waiting for memory.
func (b *budget) wanted() bool { return b.waiters.Load() > 0 }

// take adds to what is used, unless the sum would pass the limit.
func (b *budget) take(bytes, limit int64) bool {
	for {
		used := b.used.Load()
		if used+bytes > limit {
			return false
		}
		if b.used.CompareAndSwap(used, used+bytes) {
			return true
		}
	}
}

// A claim is one request's part of a budget. It belongs to the request's goroutine.
type claim struct {
	budget *budget
	held   int64
	// waited is how much of maxMemoryWait the request has spent.
	waited time.Duration
}

// grow adds to the claim. If the budget is spent, it waits a little for other requests to finish.
func (c *claim) grow(bytes int64) error {
	limit := c.budget.limit
	if c.held+bytes > largeClaim {
		limit -= smallReserve
	}
	granted := c.budget.take(bytes, limit)
	if !granted {
		granted = c.await(bytes, limit)
	}
	if !granted {
		return errNoBodyMemory
	}
	c.held += bytes
	return nil
}

// await takes bytes as soon as they fit under the limit, and reports whether that happened in time.
func (c *claim) await(bytes, limit int64) bool {
	b := c.budget
	heldByWaiters := b.heldByWaiters.Add(c.held)
	defer b.heldByWaiters.Add(-c.held)
	if heldByWaiters+bytes > limit {
		return false // There would be no room even if every request that is running finished.
	}
	b.waiters.Add(1)
	defer b.waiters.Add(-1)
	for c.waited < maxMemoryWait {
		started := time.Now()
		time.Sleep(memoryPoll)
		c.waited += time.Since(started)
		if b.take(bytes, limit) {
			return true
		}
	}
	return false
}

// shrink gives some of the claim back.
func (c *claim) shrink(bytes int64) {
	if bytes > 0 {
		c.held -= bytes
		c.budget.used.Add(-bytes)
	}
}
