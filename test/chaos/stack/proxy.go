package stack

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/stream"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"

	"mergeq/test/harness"
)

// A Marker is some bytes on their way between a server and PostgreSQL.
type Marker struct{ direction, text string }

// The markers at which a connection can be held.
var (
	BeforeCommit = Marker{"upstream", "COMMIT\x00"}
	AfterCommit  = Marker{"downstream", "COMMIT\x00"}
	InsideCopy   = Marker{"upstream", "PGCOPY\n"}
)

// A Proxy carries the servers' connections to PostgreSQL, through a Toxiproxy for each server.
// It can hold a connection at a chosen point of the protocol.
type Proxy struct {
	proxies []*toxiproxy.Proxy
	// armed is the breakpoint that waits for a connection, or nil. Whoever swaps it out has the only use of it.
	armed atomic.Pointer[Breakpoint]
}

// A Breakpoint holds the first connection that comes to its marker.
type Breakpoint struct {
	marker Marker
	proxy  *Proxy
	hit    chan *HeldConn
}

// A HeldConn is a connection that is held just before a Marker. It must be cut or released.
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

// Wait returns the connection that hits the breakpoint. If none comes, it disarms the breakpoint.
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
	return nil, fmt.Errorf("wait for %q to pass %s: %w", b.marker.text, b.marker.direction, ctx.Err())
}

// add starts the next server's proxy, and returns its address.
func (p *Proxy) add(upstream string) (string, error) {
	listen, err := harness.FreeAddr()
	if err != nil {
		return "", err
	}
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	proxy := toxiproxy.NewProxy(api, listen, listen, upstream)
	for _, direction := range []string{"upstream", "downstream"} {
		added, err := proxy.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type": "tap", "stream": %q}`, direction)))
		if err != nil {
			return "", err
		}
		*added.Toxic.(*tap) = tap{proxy: p, server: len(p.proxies), direction: direction}
	}
	p.proxies = append(p.proxies, proxy)
	return listen, proxy.Start()
}

func (p *Proxy) close() error {
	for _, proxy := range p.proxies {
		proxy.Stop()
	}
	return nil
}

// A tap is the toxic that looks for the armed breakpoint's marker. It misses one that is split over two reads,
// and stops at the next.
type tap struct {
	proxy     *Proxy
	server    int
	direction string
}

func init() { toxics.Register("tap", new(tap)) }

// Pipe implements toxics.Toxic. A tap is never removed, so it is never interrupted.
func (t *tap) Pipe(stub *toxics.ToxicStub) {
	defer stub.Close()
	for chunk := range stub.Input {
		if !stub.Closed() {
			t.forward(stub, chunk)
		}
	}
}

func (t *tap) forward(stub *toxics.ToxicStub, chunk *stream.StreamChunk) {
	breakpoint, at := t.claimBreakpoint(chunk.Data)
	if breakpoint == nil {
		stub.Output <- chunk
		return
	}
	stub.Output <- &stream.StreamChunk{Data: chunk.Data[:at]}
	held := &HeldConn{Server: t.server, cut: make(chan bool, 1)}
	breakpoint.hit <- held
	if <-held.cut {
		stub.Close()
		return
	}
	chunk.Data = chunk.Data[at:]
	stub.Output <- chunk
}

// claimBreakpoint disarms and returns the breakpoint if data holds its marker, with the marker's index.
func (t *tap) claimBreakpoint(data []byte) (*Breakpoint, int) {
	armed := t.proxy.armed.Load()
	if armed == nil || armed.marker.direction != t.direction {
		return nil, 0
	}
	at := bytes.Index(data, []byte(armed.marker.text))
	if at < 0 || !t.proxy.armed.CompareAndSwap(armed, nil) {
		return nil, 0
	}
	return armed, at
}
