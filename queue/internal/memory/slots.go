// Package memory holds the bounds on memory that both queues share. Slots limits how many Reads hold
// large records at once. LimitMalloc limits what the C libraries keep of the memory that they have freed.
package memory

import (
	"context"
	"errors"
	"time"
)

const (
	// LargeBytes is the size above which a Read needs a Slot for the records that it holds.
	LargeBytes = 1 << 20
	// slotCount is how many Reads of one queue may exceed LargeBytes at once. Each does so by at most one record of queue.MaxValue.
	slotCount = 2
	// slotWait keeps a Read that waits inside another Read from waiting for ever.
	slotWait = time.Minute
)

var errNoSlot = errors.New("other reads hold all the memory for large records")

// Slots bounds the Reads that hold large records at one time. They get their turns in order of arrival.
type Slots struct{ taken chan struct{} }

// NewSlots returns Slots that are all free.
func NewSlots() Slots { return Slots{make(chan struct{}, slotCount)} }

// A Slot is one Read's permission to hold large records. It belongs to one goroutine.
type Slot struct {
	slots Slots
	held  bool
}

// NewSlot returns a Slot that is not yet held.
func (s Slots) NewSlot() Slot { return Slot{slots: s} }

// Acquire waits until the Slot is held.
func (s *Slot) Acquire(ctx context.Context) error {
	if s.held {
		return nil
	}
	select {
	case s.slots.taken <- struct{}{}:
		s.held = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(slotWait):
		return errNoSlot
	}
}

// Release gives the Slot up, if it is held.
func (s *Slot) Release() {
	if s.held {
		<-s.slots.taken
		s.held = false
	}
}
