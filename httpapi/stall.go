package httpapi

import (
	"sync"
	"time"
)

// stallRecheck is how often a stalled transfer looks whether its memory is wanted.
const stallRecheck = 200 * time.Millisecond

// A stallTimer interrupts a transfer that holds memory and makes no progress, but only once other
// requests want that memory. While there is enough for all, a slow client has its full timeout.
type stallTimer struct {
	// patience is how long the transfer may make no progress.
	patience time.Duration
	// wanted reports whether another request needs the memory, and interrupt makes the transfer fail.
	// Both run on the timer's goroutine, with mu held.
	wanted    func() bool
	interrupt func()

	// mu guards the fields below.
	mu    sync.Mutex
	timer *time.Timer
	// due is when the transfer counts as stalled. It is zero while the timer is stopped.
	due         time.Time
	interrupted bool
}

// restart gives the client its whole patience for the next progress.
func (s *stallTimer) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	wasStopped := s.due.IsZero()
	s.due = time.Now().Add(s.patience)
	// A timer that is running is left alone. When it fires early, check sets it for the new due time.
	switch {
	case s.timer == nil:
		s.timer = time.AfterFunc(s.patience, s.check)
	case wasStopped:
		s.timer.Reset(s.patience)
	}
}

// stop reports whether the transfer was interrupted. If it was not, it will not be before a restart.
func (s *stallTimer) stop() (interrupted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.due = time.Time{}
	if s.timer != nil {
		s.timer.Stop()
	}
	return s.interrupted
}

// check runs when the timer fires.
func (s *stallTimer) check() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.due.IsZero() || s.interrupted {
		return
	}
	switch {
	case time.Now().Before(s.due):
		s.timer.Reset(time.Until(s.due))
	case s.wanted():
		s.interrupted = true
		s.interrupt()
	default:
		s.timer.Reset(stallRecheck)
	}
}

// longAgo is a deadline that fails a blocked read or write at once.
var longAgo = time.Unix(1, 0)
