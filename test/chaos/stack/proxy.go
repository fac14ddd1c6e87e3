package stack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"mergeq/test/harness"
)

// A Marker is a point in the exchange between a server and the database. Each dialect says how to recognize it.
type Marker string

// The markers at which a connection can be held.
const (
	// BeforeCommit is when the server has sent COMMIT, and the database has not received it.
	BeforeCommit Marker = "before COMMIT"
	// AfterCommit is when the database has committed, and the server has not received the answer.
	AfterCommit Marker = "after COMMIT"
	// InsideInsert is when the database has received only the start of an insert of many rows.
	InsideInsert Marker = "inside an insert"
)

type direction int

const (
	toDatabase direction = iota
	fromDatabase
)

// A step is some bytes that pass in one direction.
type step struct {
	direction direction
	text      string
}

// A Proxy carries the servers' connections to the database, and can hold one at a Marker.
//
// It is not Toxiproxy, whose filters see each direction of a connection apart, and so cannot tell what an answer is to.
type Proxy struct {
	upstream string
	markers  map[Marker][]step
	// listeners has one for each server.
	listeners []net.Listener
	// armed is the breakpoint that waits for a connection, or nil. Whoever swaps it out has the only use of it.
	armed atomic.Pointer[Breakpoint]
}

// A Breakpoint holds the first connection that comes to its marker.
type Breakpoint struct {
	marker Marker
	proxy  *Proxy
	hit    chan *HeldConn
}

// A HeldConn is a connection that is held at a Marker. It must be cut or released.
type HeldConn struct {
	// Server is the index of the connection's owner.
	Server int
	cut    chan bool
}

func (c *HeldConn) Cut()     { c.cut <- true }
func (c *HeldConn) Release() { c.cut <- false }

// BreakAt arms a breakpoint. There can be one at a time.
func (p *Proxy) BreakAt(marker Marker) *Breakpoint {
	b := &Breakpoint{marker: marker, proxy: p, hit: make(chan *HeldConn, 1)}
	p.armed.Store(b)
	return b
}

// Wait returns the connection that hits the breakpoint. If none comes, it disarms the breakpoint and fails.
func (b *Breakpoint) Wait(ctx context.Context) (*HeldConn, error) {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	select {
	case held := <-b.hit:
		return held, nil
	case <-ctx.Done():
	}
	if !b.proxy.armed.CompareAndSwap(b, nil) {
		return <-b.hit, nil // A connection has just hit it.
	}
	return nil, fmt.Errorf("wait for a connection to hold %s: %w", b.marker, ctx.Err())
}

// add listens for the next server, and returns the address.
func (p *Proxy) add() (string, error) {
	addr, err := harness.FreeAddr()
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return "", err
	}
	go p.serve(listener, len(p.listeners))
	p.listeners = append(p.listeners, listener)
	return addr, nil
}

// close stops listening. The open connections end with the processes at their ends.
func (p *Proxy) close() (err error) {
	for _, listener := range p.listeners {
		err = errors.Join(err, listener.Close())
	}
	return err
}

func (p *Proxy) serve(listener net.Listener, server int) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go (&link{proxy: p, server: server}).relay(conn)
	}
}

// A link is one connection through the proxy.
type link struct {
	proxy  *Proxy
	server int

	// mu guards the fields below, which both directions use.
	mu sync.Mutex
	// passed counts the steps that the connection has taken towards the marker of breakpoint.
	breakpoint *Breakpoint
	passed     int
}

// relay copies in both directions. When either ends, for whatever reason, its receiver is hung up on, which ends the other.
func (l *link) relay(client net.Conn) {
	database, err := net.Dial("tcp", l.proxy.upstream)
	if err != nil {
		_ = client.Close()
		return
	}
	pass := func(from, to net.Conn, direction direction) {
		_, _ = io.Copy(&tap{link: l, direction: direction, to: to}, from)
		_ = to.Close()
	}
	go pass(client, database, toDatabase)
	pass(database, client, fromDatabase)
}

// claimBreakpoint notes the step that data takes. If that is the last, it disarms and returns the breakpoint, with the
// step's index in data. It misses a step that is split over two reads, and takes the next of its kind.
func (l *link) claimBreakpoint(direction direction, data []byte) (*Breakpoint, int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	armed := l.proxy.armed.Load()
	if armed == nil {
		return nil, 0
	}
	if armed != l.breakpoint {
		l.breakpoint, l.passed = armed, 0
	}
	steps := l.proxy.markers[armed.marker]
	next := steps[l.passed]
	at := bytes.Index(data, []byte(next.text))
	switch {
	case next.direction != direction || at < 0:
	case l.passed < len(steps)-1:
		l.passed++
	case l.proxy.armed.CompareAndSwap(armed, nil):
		return armed, at
	}
	return nil, 0
}

// A tap passes on one direction of a link, and stops at the armed breakpoint.
type tap struct {
	link      *link
	direction direction
	to        net.Conn
}

var errCut = errors.New("the connection was cut")

func (t *tap) Write(data []byte) (int, error) {
	breakpoint, at := t.link.claimBreakpoint(t.direction, data)
	if breakpoint == nil {
		return t.to.Write(data)
	}
	_, _ = t.to.Write(data[:at]) // The breakpoint must be answered even so. If this fails, so does the next write.
	held := &HeldConn{Server: t.link.server, cut: make(chan bool, 1)}
	breakpoint.hit <- held
	if <-held.cut {
		return at, errCut
	}
	rest, err := t.to.Write(data[at:])
	return at + rest, err
}
