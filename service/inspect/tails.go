package inspect

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"mergeq/service/mempool"
)

const (
	// DefaultTailBytes is the usual Config.TailBytes. A short write takes about 50 bytes of it, and its id 96.
	DefaultTailBytes = 128 << 20
	// tailIdleTime is how long a tail is kept without a read, and a table in it.
	tailIdleTime = 5 * time.Minute
	// borrowStep is the unit in which a tail borrows memory.
	borrowStep = 64 << 10
)

// errTailFull means that a tail has no memory for the backlog, so the read must go to the log.
var errTailFull = errors.New("the backlog does not fit in memory")

// tails holds the tails of a server's streams, and bounds their memory. It is safe for concurrent use.
type tails struct {
	pool  *mempool.Pool
	limit int

	// mu guards what follows, and each tail's users, idle and latest. A read may take it while it holds a tail.
	mu       sync.Mutex
	byStream map[string]*tail
	borrowed int
}

func newTails(pool *mempool.Pool, limit int) *tails {
	all := &tails{pool: pool, limit: limit, byStream: map[string]*tail{}}
	if limit > 0 {
		pool.OnShortage(all.evictUnused)
	}
	return all
}

// acquire waits until the caller has the tail of an observed stream to itself. The caller must release it.
// The observation gets the latest description that any read has brought, so that one catch-up serves all that wait.
func (all *tails) acquire(ctx context.Context, seen *observation) (*tail, error) {
	t := all.addUser(seen.table.Stream.Name, seen.description)
	if err := t.turn.Acquire(ctx, 1); err != nil {
		all.removeUser(t)
		return nil, err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if t.latest.log.Topic == seen.log.Topic && t.latest.log.Check(&seen.checkpoint) == nil {
		seen.description = t.latest
	}
	return t, nil
}

func (t *tail) release() {
	t.turn.Release(1)
	t.all.removeUser(t)
}

func (all *tails) addUser(stream string, described description) *tail {
	all.mu.Lock()
	defer all.mu.Unlock()
	t := all.byStream[stream]
	if t == nil {
		t = &tail{all: all, turn: semaphore.NewWeighted(1), lastRead: map[string]time.Time{}}
		t.idle = time.AfterFunc(tailIdleTime, func() { all.evictIdle(stream, t) })
		all.byStream[stream] = t
	}
	t.users++
	if described.number > t.latest.number {
		t.latest = described
	}
	return t
}

func (all *tails) removeUser(t *tail) {
	all.mu.Lock()
	defer all.mu.Unlock()
	t.users--
	t.idle.Reset(tailIdleTime)
}

// evictIdle is called by a tail's timer.
func (all *tails) evictIdle(stream string, t *tail) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.evict(stream, t)
}

// evictUnused drops every tail that no read holds or waits for.
func (all *tails) evictUnused() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for stream, t := range all.byStream {
		all.evict(stream, t)
	}
}

// evict drops a tail and repays its memory, unless it has users. The caller holds mu.
func (all *tails) evict(stream string, t *tail) {
	if t.users == 0 && all.byStream[stream] == t {
		t.idle.Stop() // The timer would keep the tail's memory alive.
		delete(all.byStream, stream)
		all.setBorrowed(t, 0)
	}
}

// resize borrows or repays memory so that a tail has so many bytes, and reports whether it has.
func (all *tails) resize(t *tail, bytes int) bool {
	bytes = (bytes + borrowStep - 1) / borrowStep * borrowStep
	if bytes == t.borrowed {
		return true
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.setBorrowed(t, bytes)
}

// setBorrowed is resize for a caller that holds mu.
func (all *tails) setBorrowed(t *tail, bytes int) bool {
	more := bytes - t.borrowed
	if more > 0 && (all.borrowed+more > all.limit || !all.pool.Borrow(more)) {
		return false
	}
	if more < 0 {
		all.pool.Repay(-more)
	}
	all.borrowed += more
	t.borrowed = bytes
	return true
}
