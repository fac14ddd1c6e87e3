// Package groupcommit decides how long a group of appends waits for more before it is committed.
//
// A commit costs about the same for one small record as for hundreds. Committing as soon as possible
// wastes the processor when there are many callers, and a fixed wait delays one who is alone. So a
// group is ready when it holds as many callers as were last seen at once, or else after a short timeout.
package groupcommit

import (
	"sync/atomic"
	"time"
)

const (
	// maxWait is the time that a group loses when the callers that it expects have gone.
	maxWait = 2 * time.Millisecond
	// enoughBytes is the size from which the bytes cost more than the commit, so that waiting saves nothing.
	enoughBytes = 256 << 10
)

// Concurrency remembers how many callers were last appending at once.
// The zero value is ready, and safe for concurrent use.
type Concurrency struct{ callers atomic.Int64 }

// Observe records how many appends were waiting when a group finished, counting the group's own.
func (c *Concurrency) Observe(callers int) { c.callers.Store(int64(callers)) }

// Callers returns the number that Observe last recorded.
func (c *Concurrency) Callers() int { return int(c.callers.Load()) }

// A Group counts the appends that will share one commit. Its owner must guard Add
// and the two counts with a lock. Wait needs none.
type Group struct {
	Appends, Bytes int

	concurrency *Concurrency
	// ready is closed, and isReady set, once the group need wait no longer. Appends may still join after that.
	ready   chan struct{}
	isReady bool
}

// NewGroup returns an empty Group.
func (c *Concurrency) NewGroup() Group { return Group{concurrency: c, ready: make(chan struct{})} }

// Add counts an append of some size.
func (g *Group) Add(bytes int) {
	g.Appends++
	g.Bytes += bytes
	if g.isReady {
		return
	}
	if g.Appends >= g.concurrency.Callers() || g.Bytes >= enoughBytes {
		g.isReady = true
		close(g.ready)
	}
}

// Wait returns when the group should be committed.
func (g *Group) Wait() {
	select {
	case <-g.ready:
	case <-time.After(maxWait):
	}
}
