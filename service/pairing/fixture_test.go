package pairing

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/queue"
)

var errDown = errors.New("the back end is down")

// A fakeDB is a Database in memory.
type fakeDB struct {
	mu         sync.Mutex
	name, text string
	down       bool
	// lockedUntil is when the application lets go of the database.
	lockedUntil time.Time
}

func (d *fakeDB) Pairing(context.Context) (name, text string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.down {
		return "", "", errDown
	}
	return d.name, d.text, nil
}

func (d *fakeDB) SwapPairing(_ context.Context, old, text string) (bool, error) {
	if time.Now().Before(d.lockedUntil) {
		time.Sleep(database.LockWait)
		return false, database.ErrLocked
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.down {
		return false, errDown
	}
	if d.text != old {
		return false, nil
	}
	d.text = text
	return true, nil
}

func (d *fakeDB) change(do func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	do()
}

func (d *fakeDB) setDown(down bool)      { d.change(func() { d.down = down }) }
func (d *fakeDB) restore(backup *fakeDB) { d.change(func() { d.text = backup.text }) }

func (d *fakeDB) snapshot() (clone *fakeDB) {
	d.change(func() { clone = &fakeDB{name: d.name, text: d.text} })
	return clone
}

// A fakeQueue holds the pairing's topic in memory. Calls for any other topic succeed and do nothing.
type fakeQueue struct {
	queue.Queue

	mu     sync.Mutex
	exists bool
	low    int64
	// values has one for each offset, trimmed or not.
	values [][]byte
	// A queue that is nearlyFull still has its reserve.
	down, full, nearlyFull bool
}

const (
	namespace  = "test"
	tableTopic = "test.t"
)

func (q *fakeQueue) change(do func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	do()
}

func (q *fakeQueue) setDown(down bool) { q.change(func() { q.down = down }) }
func (q *fakeQueue) setFull(full bool) { q.change(func() { q.full = full }) }

func (q *fakeQueue) snapshot() (clone *fakeQueue) {
	q.change(func() { clone = &fakeQueue{exists: q.exists, low: q.low, values: slices.Clone(q.values)} })
	return clone
}

// use takes a moment, so that other servers can act between two calls.
func (q *fakeQueue) use(topic string, do func() error) (err error) {
	time.Sleep(time.Millisecond)
	q.change(func() {
		switch {
		case q.down:
			err = errDown
		case topic == Topic(namespace):
			err = do()
		}
	})
	return err
}

func (q *fakeQueue) Ensure(_ context.Context, topic string, _ int) error {
	return q.use(topic, func() error {
		q.exists = true
		return nil
	})
}

func (q *fakeQueue) Append(_ context.Context, topic string, records []queue.Record) error {
	return q.use(topic, func() error {
		switch {
		case !q.exists:
			return queue.ErrNoTopic
		case q.full, q.nearlyFull && !records[0].UseReserve:
			return queue.ErrFull
		}
		q.values = append(q.values, records[0].Value)
		return nil
	})
}

func (q *fakeQueue) Describe(_ context.Context, topics ...string) []queue.Log {
	var log queue.Log
	log.Err = q.use(topics[0], func() error {
		if !q.exists {
			return queue.ErrNoTopic
		}
		high := int64(len(q.values))
		log.Partitions = []queue.Watermarks{{Low: q.low, Stable: high, High: high}}
		return nil
	})
	return []queue.Log{log}
}

func (q *fakeQueue) Read(_ context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	return q.use(topic, func() error {
		if spans[0].From < q.low {
			return queue.ErrOutOfRange
		}
		for offset := spans[0].From; offset < spans[0].To; offset++ {
			if err := visit(queue.Record{Offset: offset, Value: q.values[offset]}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (q *fakeQueue) Trim(_ context.Context, topic string, _ int, before int64) error {
	return q.use(topic, func() error {
		q.low = max(q.low, before)
		return nil
	})
}

// A deployment is a queue and a database, as seen from one site.
type deployment struct {
	t     *testing.T
	site  Site
	queue *fakeQueue
	db    *fakeDB
}

func newDeployment(t *testing.T) deployment {
	return deployment{t, Site{Database: "db:5432/app", Queue: "kafka:9092"}, &fakeQueue{}, &fakeDB{name: "app"}}
}

// withDB returns the deployment with a database at an address.
func (d deployment) withDB(db *fakeDB, address string) deployment {
	d.db, d.site.Database = db, address
	return d
}

// withQueue returns the deployment with a queue at an address.
func (d deployment) withQueue(q *fakeQueue, address string) deployment {
	d.queue, d.site.Queue = q, address
	return d
}

func (d deployment) config() Config {
	return Config{Namespace: namespace, Site: d.site, Queue: d.queue, DB: d.db, Log: slog.New(slog.DiscardHandler)}
}

// A server is a running Monitor.
type server struct {
	*Monitor
	t    *testing.T
	stop func()
}

func (d deployment) tryStart() (server, error) {
	monitor := New(d.config())
	if err := monitor.Start(d.t.Context()); err != nil {
		return server{}, err
	}
	ctx, cancel := context.WithCancel(d.t.Context())
	var running sync.WaitGroup
	running.Go(func() { monitor.Run(ctx) })
	stop := func() {
		cancel()
		running.Wait()
	}
	d.t.Cleanup(stop)
	return server{monitor, d.t, stop}, nil
}

func (d deployment) start() server {
	d.t.Helper()
	s, err := d.tryStart()
	require.NoError(d.t, err)
	return s
}

func (d deployment) requireRefused(reason string) {
	d.t.Helper()
	_, err := d.tryStart()
	require.ErrorIs(d.t, err, ErrRefused)
	require.ErrorContains(d.t, err, reason)
}

func (d deployment) adopt() Adoption {
	d.t.Helper()
	adoption, err := Adopt(d.t.Context(), d.config())
	require.NoError(d.t, err)
	return adoption
}

func (s server) write() error { return s.Queue().Append(s.t.Context(), tableTopic, nil) }
func (s server) trim() error  { return s.Queue().Trim(s.t.Context(), tableTopic, 0, 1) }

func (s server) requireOwner() {
	s.t.Helper()
	require.NoError(s.t, s.Guard())
	require.NoError(s.t, s.write())
	require.NoError(s.t, s.trim())
}

func (s server) requireRefused() {
	s.t.Helper()
	require.ErrorIs(s.t, s.Guard(), ErrRefused)
	require.ErrorIs(s.t, s.write(), ErrRefused)
	require.ErrorIs(s.t, s.trim(), ErrRefused)
}

// timed returns how long something takes on the test's own clock.
func timed(do func()) time.Duration {
	started := time.Now()
	do()
	return time.Since(started)
}
