// Package gather decides how long a group of appends waits for more.
//
// A commit costs about the same for one small record as for hundreds. Committing as soon as
// possible wastes the processor when many callers are about, and a fixed wait delays one
// who is alone. So a group leaves when it holds as many callers as were last seen at once.
package gather

import (
	"sync/atomic"
	"time"
)

const (
	// maxWait is what a group loses when the callers that it expects have gone.
	maxWait = 2 * time.Millisecond
	// enoughBytes is the size from which the bytes cost more than the commit.
	enoughBytes = 256 << 10
)

// A Pace remembers how busy a queue is. It is safe for concurrent use.
type Pace struct{ callers atomic.Int64 }

// Saw notes how many appends were waiting when a group finished, its own among them.
func (p *Pace) Saw(callers int) { p.callers.Store(int64(callers)) }

// Callers returns what Saw last noted.
func (p *Pace) Callers() int { return int(p.callers.Load()) }

// A Group counts appends. Calls to Add must not overlap.
type Group struct {
	Appends, Bytes int

	pace *Pace
	full chan struct{}
	left bool
}

// NewGroup returns an empty Group.
func (p *Pace) NewGroup() Group { return Group{pace: p, full: make(chan struct{})} }

// Add counts an append.
func (g *Group) Add(bytes int) {
	g.Appends, g.Bytes = g.Appends+1, g.Bytes+bytes
	if !g.left && (g.Appends >= g.pace.Callers() || g.Bytes >= enoughBytes) {
		g.left = true
		close(g.full)
	}
}

// Wait returns when the group should be committed.
func (g *Group) Wait() {
	select {
	case <-g.full:
	case <-time.After(maxWait):
	}
}
