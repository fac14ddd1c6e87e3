package update

import (
	"context"
	"sync"
)

// A pendingUpdate is an update that callers wait for. Its report and err are set before done is closed.
type pendingUpdate struct {
	done   chan struct{}
	report Report
	err    error
}

func newPendingUpdate() *pendingUpdate { return &pendingUpdate{done: make(chan struct{})} }

func (p *pendingUpdate) resolve(report Report, err error) {
	p.report = report
	p.err = err
	close(p.done)
}

// sharedUpdates runs a stream's updates one at a time, and lets all who call during one share the next.
// They cannot share the one that is running, since it may have fixed its ends before their writes.
// The zero sharedUpdates is idle.
type sharedUpdates struct {
	mu      sync.Mutex
	running bool
	// next is the update that callers can still join, or nil.
	next *pendingUpdate
}

// join returns the next update. If mustStart is set, none was running, and the caller must call runAll.
func (s *sharedUpdates) join() (pending *pendingUpdate, mustStart bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = newPendingUpdate()
	}
	mustStart = !s.running
	s.running = true
	return s.next, mustStart
}

// runAll runs updates for as long as callers are waiting.
func (s *sharedUpdates) runAll(update func() (Report, error)) {
	for pending := s.takeNext(); pending != nil; pending = s.takeNext() {
		pending.resolve(update())
	}
}

// takeNext closes the next update to further callers, and returns it. If there is none, s becomes idle.
func (s *sharedUpdates) takeNext() *pendingUpdate {
	s.mu.Lock()
	defer s.mu.Unlock()
	pending := s.next
	s.next = nil
	s.running = pending != nil
	return pending
}

// startOrJoin returns an update that will fix its ends after this call. A bounded one is the caller's alone.
// So is one whose log is described already, since that may lack the writes of a caller who comes later.
func (u *Updater) startOrJoin(name string, options Options) *pendingUpdate {
	shared := &u.state(name).anyTime
	switch {
	case options.bounded(), options.described != nil:
		shared = new(sharedUpdates)
	case options.keepRelatedWindows:
		shared = &u.state(name).inWindows
	}
	pending, mustStart := shared.join()
	if !mustStart {
		return pending
	}

	started := u.background(func(ctx context.Context) {
		shared.runAll(func() (Report, error) { return u.execute(ctx, name, options) })
	})
	if !started {
		shared.runAll(refuseAfterClose)
	}
	return pending
}
