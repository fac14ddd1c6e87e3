// Package proxy relays TCP connections, and can hold one at an exact point in its exchange, to cut or release it.
// The chaos runs put it before the database, and the clients' scenario before mergeq.
package proxy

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

type direction int

const (
	toUpstream direction = iota
	fromUpstream
)

// A Step is some bytes that pass in one direction.
type Step struct {
	direction direction
	text      string
}

// Request is the step of some bytes on their way to the upstream server.
func Request(text string) Step { return Step{toUpstream, text} }

// Answer is the step of some bytes on their way back.
func Answer(text string) Step { return Step{fromUpstream, text} }

// A Proxy carries connections to one server.
//
// It is not Toxiproxy, whose filters see each direction of a connection apart, and so cannot tell what an answer is to.
type Proxy struct {
	// Upstream is the server's host:port.
	Upstream string

	// listeners has one for each call of Listen.
	listeners []net.Listener
	// armed is the breakpoint that waits for a connection, or nil. Whoever swaps it out has the only use of it.
	armed atomic.Pointer[Breakpoint]
}

// A Breakpoint holds the first connection that takes all its steps.
type Breakpoint struct {
	name  string
	steps []Step
	proxy *Proxy
	hit   chan *HeldConn
}

// A HeldConn is a connection that is held at a Breakpoint. It must be cut or released.
type HeldConn struct {
	// Listener says which call of Listen the connection came through, counted from 0.
	Listener int
	cut      chan bool
}

// Cut closes the connection, without passing on the bytes that were held.
func (c *HeldConn) Cut() { c.cut <- true }

// Release passes on the bytes that were held, and lets the connection continue.
func (c *HeldConn) Release() { c.cut <- false }

// BreakAt arms a breakpoint. There can be one at a time. A connection is held just before the last step.
// The name is for errors.
func (p *Proxy) BreakAt(name string, steps ...Step) *Breakpoint {
	b := &Breakpoint{name: name, steps: steps, proxy: p, hit: make(chan *HeldConn, 1)}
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
	return nil, fmt.Errorf("wait for a connection to hold %s: %w", b.name, ctx.Err())
}

// Listen listens on a further address, and returns it.
func (p *Proxy) Listen() (string, error) {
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

// Close stops listening. The open connections end with the processes at their ends.
func (p *Proxy) Close() (err error) {
	for _, listener := range p.listeners {
		err = errors.Join(err, listener.Close())
	}
	return err
}

func (p *Proxy) serve(listener net.Listener, index int) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go (&link{proxy: p, listener: index}).relay(conn)
	}
}

// A link is one connection through the proxy.
type link struct {
	proxy    *Proxy
	listener int

	// mu guards the fields below, which both directions use.
	mu sync.Mutex
	// passed counts the steps that the connection has taken towards breakpoint.
	breakpoint *Breakpoint
	passed     int
}

// relay copies in both directions. When one direction ends, it closes its destination, which ends the other direction.
func (l *link) relay(client net.Conn) {
	upstream, err := net.Dial("tcp", l.proxy.Upstream)
	if err != nil {
		_ = client.Close()
		return
	}
	pass := func(from, to net.Conn, direction direction) {
		_, _ = io.Copy(&tap{link: l, direction: direction, to: to}, from)
		_ = to.Close()
	}
	go pass(client, upstream, toUpstream)
	pass(upstream, client, fromUpstream)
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
		l.breakpoint = armed
		l.passed = 0
	}
	steps := armed.steps
	next := steps[l.passed]
	at := bytes.Index(data, []byte(next.text))
	if next.direction != direction || at < 0 {
		return nil, 0
	}
	if l.passed < len(steps)-1 {
		l.passed++
		return nil, 0
	}
	if !l.proxy.armed.CompareAndSwap(armed, nil) {
		return nil, 0 // Another connection has claimed it, or Wait has given up.
	}
	return armed, at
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
	held := &HeldConn{Listener: t.link.listener, cut: make(chan bool, 1)}
	breakpoint.hit <- held
	if <-held.cut {
		return at, errCut
	}
	rest, err := t.to.Write(data[at:])
	return at + rest, err
}
