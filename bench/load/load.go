// Package load sends prepared requests over keep-alive connections.
//
// It speaks just enough HTTP/1.1 itself, because net/http's client costs as
// much as the servers under test, and shares their cores.
package load

import (
	"cmp"
	"context"
	"net/url"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A Request is a POST.
type Request struct {
	Path   string // Appended to the plan's URL.
	Header string // Whole lines, each ending in CRLF.
	Body   []byte
}

// Bodies returns the body of each request.
func Bodies(requests []Request) (bodies [][]byte) {
	for _, request := range requests {
		bodies = append(bodies, request.Body)
	}
	return bodies
}

// A Plan says where and how to send.
type Plan struct {
	URL         string
	Header      string // Added to every request.
	ContentType string // The default is NDJSON.
	Connections int
	// Limit, if set, is the time after which no request starts.
	Limit time.Duration
}

// A Result describes a run in which every request got a 2xx.
type Result struct {
	// Sent counts the requests acknowledged, which are always the first ones.
	Sent        int
	Elapsed     time.Duration
	Median, P99 time.Duration
}

// Run sends the requests in order, each on the next idle connection. The clock
// starts once all connections are open.
func (p Plan) Run(ctx context.Context, requests []Request) (Result, error) {
	// Half of the cores are plenty; on more, idle threads spin at the server's cost.
	previous := runtime.GOMAXPROCS(max(1, runtime.NumCPU()/2))
	defer runtime.GOMAXPROCS(previous)
	group, ctx := errgroup.WithContext(ctx)
	connections, err := p.connect(ctx)
	defer closeAll(connections)
	if err != nil {
		return Result{}, err
	}
	context.AfterFunc(ctx, func() { closeAll(connections) })

	run := run{requests: requests, latencies: make([]time.Duration, len(requests)), limit: p.Limit, start: time.Now()}
	for _, conn := range connections {
		group.Go(func() error { return run.feed(conn) })
	}
	if err := group.Wait(); err != nil {
		return Result{}, err
	}
	return run.result(), nil
}

func (p Plan) connect(ctx context.Context) ([]*connection, error) {
	base, err := url.Parse(p.URL)
	if err != nil {
		return nil, err
	}
	header := "Content-Type: " + cmp.Or(p.ContentType, "application/x-ndjson") + "\r\n" + p.Header
	var connections []*connection
	for range p.Connections {
		conn, err := dial(ctx, base, header)
		if err != nil {
			return connections, err
		}
		connections = append(connections, conn)
	}
	return connections, nil
}

func closeAll(connections []*connection) {
	for _, conn := range connections {
		_ = conn.Close()
	}
}

// A run is shared by all connections. Each takes the index of its next request from taken, and alone writes
// the latency at that index.
type run struct {
	requests  []Request
	latencies []time.Duration
	limit     time.Duration
	start     time.Time
	taken     atomic.Int64
}

func (r *run) feed(conn *connection) error {
	for {
		i := int(r.taken.Add(1)) - 1
		if i >= len(r.requests) {
			return nil
		}
		began := time.Since(r.start)
		if err := conn.post(r.requests[i]); err != nil {
			return err
		}
		ended := time.Since(r.start)
		r.latencies[i] = ended - began
		if r.limit > 0 && ended >= r.limit {
			return nil
		}
	}
}

func (r *run) result() Result {
	result := Result{Sent: min(int(r.taken.Load()), len(r.requests)), Elapsed: time.Since(r.start)}
	if result.Sent > 0 {
		latencies := r.latencies[:result.Sent]
		slices.Sort(latencies)
		result.Median = latencies[result.Sent/2]
		result.P99 = latencies[result.Sent*99/100]
	}
	return result
}
