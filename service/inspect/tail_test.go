package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/service"
	"mergeq/service/admin"
	"mergeq/service/apply"
	"mergeq/service/checkpoint"
	"mergeq/service/inspect"
	"mergeq/service/intake"
	"mergeq/service/mempool"
	"mergeq/service/servicetest"
	"mergeq/service/update"
)

// A watchedQueue counts the records that are read, and can give them the sequence numbers that Kafka's have.
type watchedQueue struct {
	queue.Queue
	records atomic.Int64
	// numbered makes every third record a second copy of the one before it.
	numbered bool
	// While rationed is set, only readsLeft reads succeed.
	rationed  atomic.Bool
	readsLeft atomic.Int64
	// beforeRead, if set, is called by the next read alone.
	beforeRead atomic.Pointer[func()]
}

func (q *watchedQueue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	if topic == "test.queue-owner" {
		return q.Queue.Read(ctx, topic, spans, visit)
	}
	if before := q.beforeRead.Swap(nil); before != nil {
		(*before)()
	}
	if q.rationed.Load() && q.readsLeft.Add(-1) < 0 {
		return errors.New("the queue is down")
	}
	return q.Queue.Read(ctx, topic, spans, func(r queue.Record) error {
		q.records.Add(1)
		if q.numbered {
			r.Producer = 1
			r.Sequence = uint64(1 + r.Offset - (r.Offset+1)/3)
		}
		return visit(r)
	})
}

// smallBatches ends batches inside records.
var smallBatches = apply.Budget{Bytes: 8 << 10}

// updateOneBatch starts an update, and has the queue fail after its first batch.
func updateOneBatch(t *testing.T, server *servicetest.Server, q *watchedQueue, stream string) {
	t.Helper()
	q.readsLeft.Store(1)
	q.rationed.Store(true)
	defer q.rationed.Store(false)
	_, _ = server.Updater.Update(t.Context(), stream, update.Options{})
}

// reader returns a Service of its own on a server's database, whose tails have so much memory.
func reader(server *servicetest.Server, q queue.Queue, pool *mempool.Pool, tailBytes int) *inspect.Service {
	return inspect.New(inspect.Config{
		DB: server.DB, Queue: q, Catalog: server.Catalog, BatchBytes: 1 << 20, TailMemory: pool, TailBytes: tailBytes,
	})
}

func pendingOf(t *testing.T, s *inspect.Service, key string) string {
	t.Helper()
	page, err := s.Pending(t.Context(), "t", []string{key}, unlimited())
	require.NoError(t, err)
	return show(page)
}

func TestOnlyTheFirstPendingReadReadsTheBacklog(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		q := &watchedQueue{Queue: f.in.Queue}
		s := reader(f.Server, q, mempool.New(1<<20), 1<<20)
		for i := range 20 {
			f.Write("t", strings.Repeat(addOne, 50)+fmt.Sprintf(`{"k": "b%d", "n": 2}`, i))
		}
		assert.Equal(t, "b3=2", pendingOf(t, s, "b3"))
		require.EqualValues(t, 20, q.records.Swap(0))

		assert.Equal(t, "a=1000", pendingOf(t, s, "a"))
		f.in.Exec("INSERT INTO t VALUES ('a', 5000)")
		assert.Equal(t, "a=6000", pendingOf(t, s, "a"))
		for _, records := range []int64{3, 12} { // The second passes half of the tail, which then drops those.
			_, err := f.Updater.Update(t.Context(), "t", update.Options{MaxRecords: records})
			require.NoError(t, err)
			assert.Equal(t, "a=6000", pendingOf(t, s, "a"))
			assert.Equal(t, "b19=2", pendingOf(t, s, "b19"))
		}
		assert.Zero(t, q.records.Load())

		f.Write("t", addOne)
		assert.Equal(t, "a=6001", pendingOf(t, s, "a"))
		assert.EqualValues(t, 2, q.records.Load(), "the new record, and the one before it to check the log")
	})
}

func TestATailFollowsACheckpointIntoARecord(t *testing.T) {
	in := servicetest.New(t)
	q := &watchedQueue{Queue: in.Queue}
	server := in.Start(func(config *service.Config) {
		config.Budget = smallBatches
		config.Queue = q
	})
	server.Declare("t", servicetest.Counter)
	var body strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&body, `%s{"k": "other%d", "n": 1}`, addOne, i)
	}
	server.Write("t", body.String())
	require.Equal(t, "a=1000", pendingOf(t, server.Inspect, "a"))

	updateOneBatch(t, server, q, "t")
	applied := in.Number("SELECT n FROM t WHERE k = 'a'")
	require.True(t, 0 < applied && applied < 1000, "the update must end inside the record, and applied %d", applied)
	assert.Equal(t, "a=1000", pendingOf(t, reader(server, q, mempool.New(1<<20), 1<<20), "a"), "a new tail")

	// The stored row is now the one that the hot row was folded onto, but the checkpoint is not.
	in.Exec("DELETE FROM t")
	assert.Equal(t, fmt.Sprintf("a=%d", 1000-applied), pendingOf(t, server.Inspect, "a"))
}

func TestATailStartsAgainUnderAForcedDefinition(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.Write("t", `{"k": "a", "n": 2} {"k": "a", "n": 3}`)
		assert.Equal(t, "a=5", f.pending("a"))
		f.Pause("t")
		_, err := f.TryDeclare("t", strings.Replace(servicetest.Counter, "sum", "max", 1), admin.DeclareOptions{Force: true})
		require.NoError(t, err)
		assert.Equal(t, "a=3", f.pending("a"))
	})
}

func TestATailKeepsToItsMemoryAndGivesItBack(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		const size = 128 << 10
		pool := mempool.New(size)
		isFree := func() bool {
			if !pool.Borrow(size) {
				return false
			}
			pool.Repay(size)
			return true
		}
		s := reader(f.Server, f.in.Queue, pool, size)
		f.Write("t", addOne)
		assert.Equal(t, "a=1", pendingOf(t, s, "a"))
		assert.False(t, isFree())
		time.Sleep(6 * time.Minute)
		assert.True(t, isFree(), "an idle tail is evicted")

		assert.Equal(t, "a=1", pendingOf(t, s, "a"))
		f.Write("t", strings.Repeat(addOne, 20_000))
		assert.Equal(t, "a=20001", pendingOf(t, s, "a"))
		assert.True(t, isFree(), "a backlog that does not fit is read from the log")

		f.Update("t")
		f.Write("t", addOne)
		f.Write("t", addOne)
		time.Sleep(time.Minute)
		assert.Equal(t, "a=20003", pendingOf(t, s, "a"))
		assert.False(t, isFree(), "the tail comes back")
	})
}

func TestATailBorrowsFromAnswersAndYieldsToALargeOne(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		const all = 160 << 20
		f.Write("t", addOne)
		require.Equal(t, "a=1", f.pending("a"))
		require.False(t, f.AnswerMemory.Borrow(all), "the tail has some")

		small, large := f.AnswerMemory.Reserve(), f.AnswerMemory.Reserve()
		require.NoError(t, small.Ensure(1<<20))
		small.Release()
		require.False(t, f.AnswerMemory.Borrow(all), "a small answer leaves the tail alone")

		require.NoError(t, large.Ensure(all))
		assert.Equal(t, "a=1", f.pending("a"), "read from the log")
		large.Release()
		assert.True(t, f.AnswerMemory.Borrow(all), "the tail has given all back")
	})
}

func TestPendingReadsBesideUpdatesCountEachWriteOnce(t *testing.T) {
	in := servicetest.New(t)
	in.Exec(servicetest.CheckedCounter)
	server, other := in.Start(), in.Start()
	server.Declare("t", servicetest.Counter)

	var sent, acknowledged atomic.Int64
	var work sync.WaitGroup
	const requests = 150
	work.Go(func() {
		for i := range requests {
			sent.Add(10)
			_, err := other.TryWrite("t", strings.Repeat(addOne, 10))
			assert.NoError(t, err)
			acknowledged.Add(10)
			if i%7 == 0 {
				_, err := other.Updater.Update(t.Context(), "t", update.Options{MaxRecords: int64(1 + i%11)})
				assert.NoError(t, err)
			}
		}
	})
	for range 3 {
		work.Go(func() {
			for acknowledged.Load() < 10*requests {
				atLeast := acknowledged.Load()
				page, err := server.Inspect.Pending(t.Context(), "t", []string{"a"}, unlimited())
				var count int64
				if len(page.Rows) > 0 {
					count = page.Rows[0][1].N
				}
				if !assert.NoError(t, err) || !assert.GreaterOrEqual(t, count, atLeast) || !assert.LessOrEqual(t, count, sent.Load()) {
					return
				}
			}
		})
	}
	work.Wait()
}

// An id in two partitions is taken by the copy that an update reaches first, whichever the tail read first.
func TestAnIDInTwoPartitionsCountsOnce(t *testing.T) {
	for first := range 2 {
		in := servicetest.New(t)
		server := in.Start()
		server.Declare("t", servicetest.Counter+`, "partitions": 2, "id": ["id"], "unknown_fields": "ignore"`)
		for p := range 2 {
			record := queue.Record{Partition: p, Value: fmt.Appendf(nil, `{"id": 1, "k": "a", "n": %d}`, 1+p)}
			require.NoError(t, in.Queue.Append(t.Context(), "test.t", []queue.Record{record}))
		}
		pendingOf(t, server.Inspect, "a")
		_, err := server.Updater.Update(t.Context(), "t", update.Options{Partitions: []int{first}})
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprintf("a=%d", 1+first), pendingOf(t, server.Inspect, "a"))
	}
}

// The tail takes one copy for the first. An update takes the other, after a read has got its row and checkpoint.
func TestAnIDCountsOnceWhenAnUpdateOvertakesTheRead(t *testing.T) {
	in := servicetest.New(t)
	server := in.Start()
	server.Declare("t", servicetest.Counter+`, "partitions": 2, "id": ["id"], "unknown_fields": "ignore"`)
	q := &watchedQueue{Queue: in.Queue}
	s := reader(server, q, mempool.New(1<<20), 1<<20)
	appendCopy := func(partition int) {
		record := queue.Record{Partition: partition, Value: []byte(`{"id": 1, "k": "a", "n": 1}`)}
		require.NoError(t, in.Queue.Append(t.Context(), "test.t", []queue.Record{record}))
	}
	appendCopy(0)
	require.Equal(t, "a=1", pendingOf(t, s, "a"))

	appendCopy(1)
	q.beforeRead.Store(new(func() {
		_, err := server.Updater.Update(t.Context(), "t", update.Options{Partitions: []int{1}})
		assert.NoError(t, err)
	}))
	assert.Equal(t, "a=1", pendingOf(t, s, "a"), "the read that is overtaken")
	require.EqualValues(t, 1, in.Number("SELECT n FROM t"))
	assert.Equal(t, "a=1", pendingOf(t, s, "a"), "the next read")
}

func TestAKeyThatARequestToOtherRowsHasTakenIsForeseen(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.Write("t", addOne)
		for _, body := range []string{`{"k": "b", "n": 1}`, addOne} {
			_, err := f.Intake.Write(t.Context(), f.Catalog.Cached("t"), intake.Request{Body: []byte(body), IdempotencyKey: "key"})
			require.NoError(t, err)
		}
		assert.Equal(t, "a=1", f.pending("a"), "from the tail")
		assert.Equal(t, "a=1", pendingOf(t, reader(f.Server, f.in.Queue, nil, 0), "a"), "from the log")
		f.Update("t")
		assert.EqualValues(t, 1, f.in.Number("SELECT n FROM t WHERE k = 'a'"))
	})
}

func TestARetriedRejectCanTakeTheIDOfAQueuedWrite(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.Declare("t", servicetest.Counter+`, "id": ["id"], "unknown_fields": "ignore"`)
		f.Write("t", `{"id": 1, "k": "a", "n": -1}`)
		f.Update("t")
		f.Write("t", `{"id": 2, "k": "a", "n": 5}`)
		f.Write("t", `{"id": 3, "k": "a", "n": 10}`)
		assert.Equal(t, "a=15", f.pending("a"))

		_, err := f.Admin.Retry(t.Context(), "t", 1, []byte(`{"id": 2, "k": "a", "n": 1}`))
		require.NoError(t, err)
		foreseen := f.pending("a")
		f.Update("t")
		assert.Equal(t, "a=11", foreseen)
		assert.EqualValues(t, 11, f.in.Number("SELECT n FROM t"))
	})
}

// A history is random events on one table, after each of which a tail must agree with reading the log.
type history struct {
	*rand.Rand
	t      *testing.T
	in     *servicetest.Install
	server *servicetest.Server
	queue  *watchedQueue
	// stream is the name of the table's stream, and settings is the part of the table's definition that never changes.
	stream, settings string
	requests         []intake.Request
	writes           int
}

var historyKeys = []string{"hot", "a", "b", "c"}

func (h *history) declare() {
	rule := []string{"sum", "sum", "max", "last"}[h.IntN(4)]
	_, _ = h.server.TryDeclare("t", h.settings+`, "key": ["k"], "columns": [{"name": "k", "type": "text"},
		{"name": "n", "type": "int", "merge": "`+rule+`"}, {"name": "v", "type": "int"},
		{"name": "seen", "type": "json", "merge": "append"}]`, admin.DeclareOptions{Force: h.IntN(2) == 0})
}

func (h *history) write() {
	var body strings.Builder
	for range []int{1, 3, 20, 400}[h.IntN(4)] {
		h.writes++
		key := historyKeys[max(h.IntN(12)-8, 0)]
		more := ""
		if h.stream != "t" {
			more = fmt.Sprintf(`, "id": %d`, h.writes-h.IntN(2)*h.IntN(50))
		} else if h.IntN(30) == 0 {
			more = `, "$op": "` + []string{"delete", "set", "insert", "update"}[h.IntN(4)] + `"`
		}
		if strings.Contains(more, "delete") {
			fmt.Fprintf(&body, `{"k": %q, "v": %d%s}`, key, h.writes+h.IntN(20), more)
			continue
		}
		if h.IntN(20) == 0 {
			more += fmt.Sprintf(`, "seen": [%d]`, h.writes)
		}
		fmt.Fprintf(&body, `{"k": %q, "n": %d, "v": %d%s}`, key, h.IntN(100), h.writes+h.IntN(20), more)
	}
	request := intake.Request{Body: []byte(body.String())}
	if h.IntN(2) == 0 {
		request.IdempotencyKey = fmt.Sprint(h.writes)
	}
	h.requests = append(h.requests, request)
	h.send(request)
}

func (h *history) send(request intake.Request) {
	request.Body = []byte(string(request.Body))
	_, err := h.server.Intake.Write(h.t.Context(), h.server.Catalog.Cached(h.stream), request)
	require.NoError(h.t, err)
}

// step makes one event. Those that the server may refuse, as during a gap, are only tried.
func (h *history) step() {
	ctx := h.t.Context()
	switch n := h.IntN(40); {
	case n < 18 || len(h.requests) == 0:
		h.write()
	case n < 22:
		h.send(h.requests[h.IntN(len(h.requests))])
	case n < 29:
		_, _ = h.server.Updater.Update(ctx, h.stream, update.Options{MaxRecords: int64(h.IntN(4)), Partitions: []int{h.IntN(2)}})
	case n < 31:
		updateOneBatch(h.t, h.server, h.queue, h.stream)
	case n < 34:
		h.in.Exec([]string{"UPDATE t SET n = n + 1000", "DELETE FROM t WHERE k = 'hot'"}[h.IntN(2)])
	case n < 36:
		to := []checkpoint.Position{checkpoint.Earliest, checkpoint.Latest}[h.IntN(2)]
		_, _ = h.server.Admin.Seek(ctx, h.stream, admin.Seek{To: to, Force: true})
	case n < 38:
		_, _ = h.server.Admin.Trim(ctx, h.stream, checkpoint.Stored)
	case n < 39:
		h.declare()
	default:
		require.NoError(h.t, h.in.Queue.Delete(ctx, "test."+h.stream))
		require.NoError(h.t, h.in.Queue.Ensure(ctx, "test."+h.stream, 2))
		_, _ = h.server.Admin.Seek(ctx, h.stream, admin.Seek{To: checkpoint.Earliest, Force: true})
	}
}

func TestATailAgreesWithReadingTheLog(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := &history{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, in: servicetest.New(t)}
			q := &watchedQueue{Queue: h.in.Queue, numbered: seed%4 < 2}
			h.queue = q
			h.server = h.in.Start(func(config *service.Config) {
				config.Budget = smallBatches
				config.Queue = q
			})
			h.stream = "t"
			h.settings = `"partitions": 2, "version": "v", "ops": ["merge", "delete", "set", "insert", "update"]`
			if seed%2 == 1 {
				h.stream = "events"
				h.settings = `"stream": "events"`
				h.server.DeclareStream("events", `"id": ["id"], "partitions": 2, "partition_by": "k"`)
			}
			h.declare()
			require.NotNil(t, h.server.Catalog.CachedTable("t"))

			pool := mempool.New(64 << 20)
			fromLog := reader(h.server, q, pool, 0)
			tails := []*inspect.Service{reader(h.server, q, pool, 16<<20), reader(h.server, q, pool, 64<<10)}
			for step := range 70 {
				h.step()
				key := []string{historyKeys[max(h.IntN(6)-2, 0)]}
				want, err := fromLog.Pending(t.Context(), "t", key, unlimited())
				require.NoError(t, err)
				for _, s := range tails {
					if h.IntN(4) == 0 {
						continue // The tail falls behind.
					}
					got, err := s.Pending(t.Context(), "t", key, unlimited())
					require.NoError(t, err)
					require.Equal(t, want.Rows, got.Rows, "step %d", step)
				}
			}
		})
	}
}
