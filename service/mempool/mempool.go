// Package mempool divides a fixed amount of memory among concurrent work.
//
// A Pool allocates nothing. Work estimates what it is about to hold and reserves that
// first, so the sum over the whole server has a bound however many requests arrive.
//
// Work that holds memory never waits for more, because two such waiters could block each other for
// good. It grows its [Reservation] with Ensure, which fails at once if the pool is spent. It can then
// make do with what it has, or drop all that it holds, Await the full amount, and start again.
package mempool

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"mergeq/service/fault"
)

// ErrExhausted means that other work holds the memory. The same work may succeed later.
var ErrExhausted = fault.New(fault.Busy, "the server has no memory to spare for this at the moment")

// A Pool is safe for concurrent use.
type Pool struct {
	size int
	free *semaphore.Weighted

	// lent is what caches have borrowed. It grows only under mu, while waiting is 0.
	lent atomic.Int64
	mu   sync.Mutex
	// waiting counts the calls of Await. Nothing is lent meanwhile, or the pool could shrink below what they wait for.
	waiting int
	// reclaim is what OnShortage was given, or nil.
	reclaim func()
}

// New returns a Pool of so many bytes.
func New(size int) *Pool { return &Pool{size: size, free: semaphore.NewWeighted(int64(size))} }

// Borrow takes bytes out of the pool for a cache, which may keep them for good. It reports false if they
// are not free, or work is waiting. The pool is that much smaller until Repay, so nothing waits for them.
func (p *Pool) Borrow(bytes int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting > 0 || !p.free.TryAcquire(int64(bytes)) {
		return false
	}
	p.lent.Add(int64(bytes))
	return true
}

// Repay gives back bytes that were borrowed.
func (p *Pool) Repay(bytes int) {
	p.lent.Add(-int64(bytes))
	p.free.Release(int64(bytes))
}

// OnShortage sets a function that makes a cache Repay what it can, without waiting. It is called when some work needs
// more than the pool has left after its loans, on that work's goroutine. It must be set before the pool is used.
func (p *Pool) OnShortage(reclaim func()) { p.reclaim = reclaim }

// makeRoom asks for borrowed memory back, if a reservation of so many bytes cannot do without it.
func (p *Pool) makeRoom(total int) {
	if p.reclaim != nil && total > p.capacity() {
		p.reclaim()
	}
}

// capacity is the most that one reservation can get.
func (p *Pool) capacity() int { return p.size - int(p.lent.Load()) }

func (p *Pool) addWaiting(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting += n
}

// A Reservation is the part of a pool that one piece of work holds. It belongs to one
// goroutine. The zero Reservation has no pool, and grants whatever is asked of it.
type Reservation struct {
	pool *Pool
	// held is the number of bytes taken from the pool.
	held int
}

// Reserve returns an empty Reservation, which the caller must Release.
func (p *Pool) Reserve() Reservation { return Reservation{pool: p} }

// Ensure grows the reservation to at least total bytes, or returns ErrExhausted without
// waiting. Work that needs more than the whole pool gets the whole pool, and so runs alone.
func (r *Reservation) Ensure(total int) error {
	if r.pool == nil {
		return nil
	}
	r.pool.makeRoom(total)
	missing := min(total, r.pool.capacity()) - r.held
	if missing <= 0 {
		return nil
	}
	if !r.pool.free.TryAcquire(int64(missing)) {
		return ErrExhausted
	}
	r.held += missing
	return nil
}

// Add is Ensure for so many bytes more than the reservation holds.
func (r *Reservation) Add(bytes int) error { return r.Ensure(r.held + bytes) }

// Await waits in line for total bytes. It first gives back what the reservation holds,
// so that two waiters can never block each other.
func (r *Reservation) Await(ctx context.Context, total int) error {
	r.Release()
	if r.pool == nil {
		return nil
	}
	r.pool.addWaiting(1)
	defer r.pool.addWaiting(-1)
	r.pool.makeRoom(total)
	total = min(total, r.pool.capacity())
	if err := r.pool.free.Acquire(ctx, int64(total)); err != nil {
		return err
	}
	r.held = total
	return nil
}

// Release gives everything back. The reservation can then be used again.
func (r *Reservation) Release() {
	if r.held > 0 {
		r.pool.free.Release(int64(r.held))
		r.held = 0
	}
}
