// Package connlimit bounds the memory that clients take by connecting and by sending headers.
//
// Each connection is charged an estimate of its buffers, and more while it holds large headers or
// HTTP/2 streams. At any time a connection is either being served, or waiting for its client: it is
// idle, or a request or an answer is on its way. When memory is short, the connections that have
// waited longest without progress are closed to make room. One that is being served never is.
//
// A server needs three things: Listener, the hooks that Configure sets, and calls of Conn.Begin and
// Conn.End around each request. A small HTTP/1 request takes no lock and allocates nothing here.
//
// listener.go keeps the accounts and closes stalled connections, and conn.go works out what each connection
// and request costs. The only lock is Listener.mu, which guards every connection's charges.
package connlimit

import (
	"cmp"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// plainCost and tlsCost estimate a connection: its goroutines, its buffers, and one small request.
	plainCost = 32 << 10
	tlsCost   = 64 << 10
	// patience is how long a connection may make no progress before it can be closed for another.
	patience = time.Second
	// roomPoll is how often a wait for memory looks again.
	roomPoll = 10 * time.Millisecond
)

// A Listener accepts as many connections as fit in its memory. Further ones wait.
type Listener struct {
	net.Listener
	memory int
	// connCost is charged for each connection.
	connCost int
	// crowded is set while a new connection waits for room.
	crowded atomic.Bool
	closed  atomic.Bool

	// mu guards used and conns. used is the sum of what the open connections are charged.
	mu    sync.Mutex
	used  int
	conns map[*Conn]struct{}
}

// NewListener limits a listener to so many bytes of memory. Set forTLS if TLS is layered on top of it.
func NewListener(inner net.Listener, memory int, forTLS bool) *Listener {
	l := &Listener{Listener: inner, memory: memory, connCost: plainCost, conns: map[*Conn]struct{}{}}
	if forTLS {
		l.connCost = tlsCost
	}
	return l
}

// Accept returns the next connection, once there is room for it.
func (l *Listener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &Conn{Conn: inner, listener: l}
	c.inHeader.Store(true)
	defer l.crowded.Store(false)
	for !l.admit(c) {
		if l.closed.Load() {
			_ = inner.Close() // Nothing was read or written.
			return nil, net.ErrClosed
		}
		l.crowded.Store(true)
		time.Sleep(roomPoll)
	}
	return c, nil
}

// Close stops accepting, and leaves the open connections alone.
func (l *Listener) Close() error {
	l.closed.Store(true)
	return l.Listener.Close()
}

// admit charges a new connection and counts it as open, if there is room.
func (l *Listener) admit(c *Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	// New connections leave a sixteenth of the memory for the requests of those that are open.
	if !l.makeRoom(l.connCost+l.memory/16, c) {
		return false
	}
	c.noteProgress()
	c.charged = l.connCost
	l.used += l.connCost
	l.conns[c] = struct{}{}
	return true
}

// charge adds to what a connection holds, if it is open and there is room.
func (l *Listener) charge(c *Conn, charge Charge) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	bytes := charge.bytes + windowCost(c.windows, charge.window)
	if c.closed.Load() {
		return false
	}
	if !l.makeRoom(bytes, c) {
		return false
	}
	c.windows += charge.window
	c.charged += bytes
	l.used += bytes
	return true
}

// refund takes back a charge. A closed connection has already given back all that it held.
func (l *Listener) refund(c *Conn, charge Charge) {
	if charge.bytes == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.closed.Load() {
		return
	}
	c.windows -= charge.window
	bytes := charge.bytes + windowCost(c.windows, charge.window)
	c.charged -= bytes
	l.used -= bytes
}

// windowCost returns what a stream's window adds to those of the connection's other streams.
func windowCost(others, window int) int {
	return min(others+window, connWindow) - min(others, connWindow)
}

// forget gives back all that a connection holds. The caller holds l.mu.
func (l *Listener) forget(c *Conn) {
	c.closed.Store(true)
	l.used -= c.charged
	c.charged = 0
	delete(l.conns, c)
}

// makeRoom closes stalled connections until so many bytes are free, and reports whether they are.
// It never closes the connection that asks. The caller holds l.mu.
func (l *Listener) makeRoom(bytes int, asker *Conn) bool {
	if l.used+bytes <= l.memory {
		return true
	}
	// Closing a hundredth more spares a flood of new connections a search for each of them.
	goal := l.memory - bytes - len(l.conns)/100*l.connCost
	for _, stalled := range l.stalled() {
		c := stalled.conn
		if l.used <= goal {
			break
		}
		// The connection may have got a request since it was listed.
		if c != asker && c.serving.Load() == 0 {
			l.forget(c)
			_ = c.Conn.Close() // Its goroutine sees the error, and ends.
		}
	}
	return l.used+bytes <= l.memory
}

// A stalledConn has a copy of its connection's lastProgress, which could change during a sort.
type stalledConn struct {
	conn         *Conn
	lastProgress int64
}

// stalled returns the connections that have run out of patience, those that have waited longest first.
// The caller holds l.mu.
func (l *Listener) stalled() []stalledConn {
	cutoff := clock() - int64(patience)
	var stalled []stalledConn
	for c := range l.conns {
		lastProgress := c.lastProgress.Load()
		if c.serving.Load() == 0 && lastProgress <= cutoff {
			stalled = append(stalled, stalledConn{conn: c, lastProgress: lastProgress})
		}
	}
	slices.SortFunc(stalled, func(a, b stalledConn) int { return cmp.Compare(a.lastProgress, b.lastProgress) })
	return stalled
}
