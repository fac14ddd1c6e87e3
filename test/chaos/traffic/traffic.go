// Package traffic keeps a stack busy with writes and racing updates, and has the result audited.
package traffic

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"mergeq/test/chaos/audit"
	"mergeq/test/chaos/stack"
)

const clients = 12

// Tables have one partition and several.
var Tables = []string{"single", "spread"}

// Options shape the traffic.
type Options struct {
	Seed uint64
	// Rate is the most writes a second.
	Rate int
	// Retention is the tables' keep_applied and dedup_window.
	Retention time.Duration
}

// Traffic runs until it is stopped. Its methods are safe for concurrent use.
type Traffic struct {
	// Acknowledged counts writes, Duplicates those that updates report as dropped, and DiskFull refusals for that reason.
	Acknowledged, Duplicates, DiskFull atomic.Int64

	servers []*server
	tables  []*table
	pace    *rate.Limiter
	stop    context.CancelFunc
	running sync.WaitGroup
	// broken is the first answer that broke a promise by itself.
	broken atomic.Pointer[error]
}

// A server notes the start of its latest successes.
type server struct {
	stack.API
	wrote, updated atomic.Pointer[time.Time]
}

// Start declares the tables and starts the clients.
func Start(ctx context.Context, on *stack.Stack, options Options) (*Traffic, error) {
	t := &Traffic{pace: rate.NewLimiter(rate.Limit(options.Rate), max(options.Rate, largeRequest))}
	for i, name := range Tables {
		table := newTable(name, 1+3*i)
		if err := on.Declare(ctx, name, table.history.Definition(options.Retention)); err != nil {
			return nil, err
		}
		t.tables = append(t.tables, table)
	}
	for _, s := range on.Servers {
		t.servers = append(t.servers, &server{API: s.API})
	}
	ctx, t.stop = context.WithCancel(ctx)
	for i := range clients {
		c := &client{Traffic: t, home: i, random: rand.New(rand.NewPCG(options.Seed, uint64(i)))}
		t.running.Go(func() { c.run(ctx) })
	}
	for _, s := range t.servers {
		t.running.Go(func() { t.keepUpdating(ctx, s) })
	}
	return t, nil
}

// Stop waits for the clients to end.
func (t *Traffic) Stop() {
	t.stop()
	t.running.Wait()
}

// AwaitIntake waits until every server has taken a write that was sent after the call.
func (t *Traffic) AwaitIntake(ctx context.Context) error {
	return t.awaitEach(ctx, "take a write", time.Now(), func(s *server) *time.Time { return s.wrote.Load() })
}

// AwaitService is AwaitIntake, and also waits until every server has completed an update.
func (t *Traffic) AwaitService(ctx context.Context) error {
	now := time.Now()
	if err := t.AwaitIntake(ctx); err != nil {
		return err
	}
	return t.awaitEach(ctx, "update", now, func(s *server) *time.Time { return s.updated.Load() })
}

func (t *Traffic) awaitEach(ctx context.Context, deed string, since time.Time, latest func(*server) *time.Time) error {
	for _, s := range t.servers {
		if err := stack.Until(ctx, s.URL+" to "+deed, func() bool { return latest(s) != nil && latest(s).After(since) }); err != nil {
			return err
		}
	}
	return nil
}

// AwaitWrites waits until so many writes have been acknowledged in all. It fails if they stop coming.
func (t *Traffic) AwaitWrites(ctx context.Context, total int64) (err error) {
	for seen := t.Acknowledged.Load(); err == nil && seen < total; seen = t.Acknowledged.Load() {
		err = stack.Until(ctx, "a write to be acknowledged", func() bool { return t.Acknowledged.Load() > seen })
	}
	return err
}

func (t *Traffic) fail(err error) { t.broken.CompareAndSwap(nil, &err) }

// A table is the record of what was sent to one.
type table struct {
	name string

	mu      sync.Mutex
	history audit.History
	nextID  int64
	// ends holds, for each partition, the offset after the highest that was acknowledged.
	ends []int64
}

func newTable(name string, partitions int) *table {
	return &table{name: name, history: audit.History{Partitions: partitions}, ends: make([]int64, partitions)}
}

// newRequest returns a request that belongs to the caller until the traffic stops.
func (t *table) newRequest(count int64) *audit.Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := &audit.Request{First: t.nextID, Count: count, Sent: time.Now()}
	t.history.Requests, t.nextID = append(t.history.Requests, r), t.nextID+count
	return r
}
