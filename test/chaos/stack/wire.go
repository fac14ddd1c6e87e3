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
)

// A Moment is some bytes on their way between a server and PostgreSQL.
type Moment struct{ direction, marker string }

// The moments at which a connection can be caught.
var (
	BeforeCommit = Moment{"upstream", "COMMIT\x00"}
	AfterCommit  = Moment{"downstream", "COMMIT\x00"}
	InsideCopy   = Moment{"upstream", "PGCOPY\n"}
)

// A Wire carries the servers' connections to PostgreSQL, through a Toxiproxy for each.
type Wire struct {
	proxies []*toxiproxy.Proxy
	armed   atomic.Pointer[Trap]
}

// A Trap catches one connection.
type Trap struct {
	Moment
	wire   *Wire
	caught chan *Catch
}

// A Catch is a connection that is held just before a Moment. It must be cut or released.
type Catch struct {
	// Server is the index of the connection's owner.
	Server int
	cut    chan bool
}

func (c *Catch) Cut()     { c.cut <- true }
func (c *Catch) Release() { c.cut <- false }

// Arm sets a trap for the next connection that comes to a moment.
func (w *Wire) Arm(moment Moment) *Trap {
	t := &Trap{moment, w, make(chan *Catch, 1)}
	w.armed.Store(t)
	return t
}

// Wait returns what the trap catches, or else disarms it.
func (t *Trap) Wait(ctx context.Context) (*Catch, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	select {
	case catch := <-t.caught:
		return catch, nil
	case <-ctx.Done():
	}
	if !t.wire.armed.CompareAndSwap(t, nil) {
		return <-t.caught, nil
	}
	return nil, fmt.Errorf("wait for %q to pass %s: %w", t.marker, t.direction, ctx.Err())
}

// add starts the next server's proxy.
func (w *Wire) add(listen, upstream string) error {
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	proxy := toxiproxy.NewProxy(api, listen, listen, upstream)
	for _, direction := range []string{"upstream", "downstream"} {
		added, err := proxy.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type": "tap", "stream": %q}`, direction)))
		if err != nil {
			return err
		}
		*added.Toxic.(*tap) = tap{w, len(w.proxies), direction}
	}
	w.proxies = append(w.proxies, proxy)
	return proxy.Start()
}

func (w *Wire) close() error {
	for _, proxy := range w.proxies {
		proxy.Stop()
	}
	return nil
}

// A tap is a toxic that springs the armed trap. A marker split over two reads is missed, and the next one caught.
type tap struct {
	wire      *Wire
	server    int
	direction string
}

func init() { toxics.Register("tap", new(tap)) }

// Pipe implements toxics.Toxic. A tap is never removed, so it is never interrupted.
func (t *tap) Pipe(stub *toxics.ToxicStub) {
	defer stub.Close()
	for chunk := range stub.Input {
		if !stub.Closed() {
			t.pass(stub, chunk)
		}
	}
}

func (t *tap) pass(stub *toxics.ToxicStub, chunk *stream.StreamChunk) {
	if armed := t.wire.armed.Load(); armed != nil && armed.direction == t.direction {
		if at := bytes.Index(chunk.Data, []byte(armed.marker)); at >= 0 && t.wire.armed.CompareAndSwap(armed, nil) {
			stub.Output <- &stream.StreamChunk{Data: chunk.Data[:at]}
			catch := &Catch{Server: t.server, cut: make(chan bool, 1)}
			if armed.caught <- catch; <-catch.cut {
				stub.Close()
				return
			}
			chunk.Data = chunk.Data[at:]
		}
	}
	stub.Output <- chunk
}
