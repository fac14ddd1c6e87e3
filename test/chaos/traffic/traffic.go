// Package traffic keeps a stack busy with writes and racing updates, and has the result audited.
//
// Writers send requests and note each outcome in the table's history (writer.go), while every server updates the
// tables again and again (update.go). Audit stops both, drains the queue, and checks the rows (audit.go).
// One of the targets is a stream of events, whose two tables are compared all the while (events.go).
package traffic

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"mergeq/client"
	"mergeq/test/chaos/audit"
	"mergeq/test/chaos/stack"
	"mergeq/test/harness"
)

const writers = 12

// Tables each have a stream of their own. The first has one partition, and the second has four.
var Tables = []string{"single", "spread"}

// Streams are those of Tables, and the stream of events.
var Streams = append(slices.Clone(Tables), audit.EventStream)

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
	// Comparisons counts the snapshots in which the tables of the events were compared.
	Comparisons atomic.Int64

	database stack.Database
	servers  []*server
	tables   []*table
	limiter  *rate.Limiter
	stop     context.CancelFunc
	running  sync.WaitGroup
	// broken is the first violation that was seen while the traffic ran, rather than in the final audit.
	broken atomic.Pointer[error]
}

// A server is one of the stack's, as the traffic sees it.
type server struct {
	*client.Client
	// lastWrite and lastUpdate are when the latest successful call of each kind started.
	lastWrite, lastUpdate atomic.Pointer[time.Time]
}

// Start declares the tables and starts the writers.
func Start(ctx context.Context, st *stack.Stack, options Options) (*Traffic, error) {
	t := &Traffic{database: st.Database(), limiter: rate.NewLimiter(rate.Limit(options.Rate), max(options.Rate, largeRequest))}
	// These come first, so that a copy of the catalog that has the last of Tables has them all.
	events, err := declareEvents(ctx, st, options.Retention)
	if err != nil {
		return nil, err
	}
	t.tables = append(t.tables, events)
	for i, name := range Tables {
		partitions := 1 + 3*i
		table := newTable(name, partitions)
		if err := st.Declare(ctx, name, table.history.Definition(options.Retention)); err != nil {
			return nil, err
		}
		t.tables = append(t.tables, table)
	}
	for _, s := range st.Servers {
		t.servers = append(t.servers, &server{Client: s.Client()})
	}
	ctx, t.stop = context.WithCancel(ctx)
	for i := range writers {
		w := &writer{Traffic: t, home: i, random: rand.New(rand.NewPCG(options.Seed, uint64(i)))}
		t.running.Go(func() { w.run(ctx) })
	}
	for _, s := range t.servers {
		t.running.Go(func() { t.keepUpdating(ctx, s) })
	}
	t.running.Go(func() { t.keepComparing(ctx) })
	return t, nil
}

// Stop waits for the writers to end.
func (t *Traffic) Stop() {
	t.stop()
	t.running.Wait()
}

// AwaitIntake waits until every server has taken a write that was sent after the call.
func (t *Traffic) AwaitIntake(ctx context.Context) error {
	return t.awaitEach(ctx, "take a write", time.Now(), func(s *server) *time.Time { return s.lastWrite.Load() })
}

// AwaitService is AwaitIntake, and also waits until every server has completed an update.
func (t *Traffic) AwaitService(ctx context.Context) error {
	now := time.Now()
	if err := t.AwaitIntake(ctx); err != nil {
		return err
	}
	return t.awaitEach(ctx, "update", now, func(s *server) *time.Time { return s.lastUpdate.Load() })
}

// awaitEach waits until every server's latest success at an action started after a time.
func (t *Traffic) awaitEach(ctx context.Context, action string, since time.Time, latest func(*server) *time.Time) error {
	for _, s := range t.servers {
		err := harness.Until(ctx, s.URL+" to "+action, func() bool {
			started := latest(s)
			return started != nil && started.After(since)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// AwaitWrites waits until so many writes have been acknowledged in all. It fails if they stop coming.
func (t *Traffic) AwaitWrites(ctx context.Context, total int64) error {
	for {
		seen := t.Acknowledged.Load()
		if seen >= total {
			return nil
		}
		err := harness.Until(ctx, "a write to be acknowledged", func() bool { return t.Acknowledged.Load() > seen })
		if err != nil {
			return err
		}
	}
}

// fail records a violation, which makes the audit fail. Only the first is kept.
func (t *Traffic) fail(err error) { t.broken.CompareAndSwap(nil, &err) }

// A table holds the history of what was sent to one table, or to the stream of events.
type table struct {
	name string
	// ofEvents marks the stream of events. Events no older than resendWithin are sent again.
	ofEvents     bool
	resendWithin time.Duration

	// mu guards the fields below.
	mu      sync.Mutex
	history audit.History
	nextID  int64
	// ends holds, for each partition, the offset after the highest that was acknowledged.
	ends []int64
	// marks has one for each request of events, oldest first.
	marks []sendMark
}

func newTable(name string, partitions int) *table {
	return &table{name: name, history: audit.History{Partitions: partitions}, ends: make([]int64, partitions)}
}

// newRequest adds a request to the history, as refused until its sender learns more.
// Its entry there belongs to the caller until the traffic stops.
func (t *table) newRequest(count int64) request {
	t.mu.Lock()
	entry := &audit.Request{First: t.nextID, Count: count, Sent: time.Now()}
	if t.ofEvents {
		entry.First = t.firstEvent()
	}
	t.history.Requests = append(t.history.Requests, entry)
	t.nextID = max(t.nextID, entry.First+count)
	t.mu.Unlock()
	if t.ofEvents {
		return request{Request: entry, table: t, body: entry.Events()}
	}
	return request{Request: entry, table: t, body: entry.Body()}
}

func (t *table) acknowledge(receipt client.Receipt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, place := range receipt.Offsets {
		t.ends[place.Partition] = max(t.ends[place.Partition], place.Offset+1)
	}
}

func (t *table) acknowledgedEnds() []int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.ends)
}
