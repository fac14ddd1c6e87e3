package inspect_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/client"
	"mergeq/queue"
	"mergeq/service"
	"mergeq/service/checkpoint"
	"mergeq/service/intake"
	"mergeq/service/servicetest"
	"mergeq/service/update"
)

const addOne = `{"k": "a", "n": 1}`

// A fixture is a server with the counter t, which rejects a negative sum.
type fixture struct {
	*servicetest.Server
	in    *servicetest.Install
	queue *testQueue
	t     *testing.T
}

// A testQueue counts the reads of the table t, and can be made to fail every Describe.
type testQueue struct {
	queue.Queue
	reads atomic.Int64
	down  atomic.Bool
}

func (q *testQueue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	if topic == "test.t" {
		q.reads.Add(1)
	}
	return q.Queue.Read(ctx, topic, spans, visit)
}

func (q *testQueue) Describe(ctx context.Context, topics ...string) []queue.Log {
	logs := q.Queue.Describe(ctx, topics...)
	if q.down.Load() {
		for i := range logs {
			logs[i] = queue.Log{Err: errors.New("the queue is down")}
		}
	}
	return logs
}

// withCounter runs a test on a fake clock, with a new fixture.
func withCounter(t *testing.T, test func(*testing.T, fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		in.Exec(servicetest.CheckedCounter)
		q := &testQueue{Queue: in.Queue}
		server := in.Start(func(config *service.Config) { config.Queue = q })
		server.Declare("t", servicetest.Counter)
		test(t, fixture{Server: server, in: in, queue: q, t: t})
	})
}

func TestTheStateSaysWhyATableIsBehind(t *testing.T) {
	for name, c := range map[string]struct {
		cause func(*testing.T, fixture)
		state client.State
		// depth is nil if it cannot be known.
		depth     *int64
		lastError string
	}{
		"a backlog": {cause: func(*testing.T, fixture) {}, state: client.StateOK, depth: new(int64(2))},
		"a pause":   {cause: func(_ *testing.T, f fixture) { f.Pause("t") }, state: client.StatePaused, depth: new(int64(2))},
		"a failed update, and then a pause": {
			cause: func(t *testing.T, f fixture) {
				f.in.Exec("DROP TABLE t")
				_, err := f.Updater.Update(t.Context(), "t", update.Options{})
				require.Error(t, err)
				f.Pause("t")
			},
			state: client.StateFailing, depth: new(int64(2)), lastError: "changed in the database",
		},
		"lost records": {
			cause: func(t *testing.T, f fixture) { require.NoError(t, f.queue.Trim(t.Context(), "test.t", 0, 1)) },
			state: client.StateGap, lastError: "partition 0",
		},
		"a deleted topic": {
			cause: func(t *testing.T, f fixture) { require.NoError(t, f.queue.Delete(t.Context(), "test.t")) },
			state: client.StateGap, lastError: "the topic has been deleted",
		},
		"an outage": {
			cause: func(_ *testing.T, f fixture) { f.queue.down.Store(true) },
			state: client.StateUnknown, lastError: "the queue is down",
		},
	} {
		t.Run(name, func(t *testing.T) {
			withCounter(t, func(t *testing.T, f fixture) {
				f.Write("t", addOne+addOne)
				f.Write("t", addOne)
				c.cause(t, f)

				depth := f.Depth("t")
				assert.Equal(t, c.state, depth.State)
				assert.Equal(t, c.depth, depth.Depth)
				if c.lastError == "" {
					assert.Nil(t, depth.LastError)
				} else {
					assert.Contains(t, *depth.LastError, c.lastError)
				}
			})
		})
	}
}

func TestAStaleOffsetStoreIsNotAGap(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		stale, err := f.in.Offsets.Get(t.Context(), "t")
		require.NoError(t, err)
		f.Write("t", addOne)
		f.Update("t")
		_, err = f.Admin.Trim(t.Context(), "t", checkpoint.Stored)
		require.NoError(t, err)
		require.NoError(t, f.in.Offsets.SetProgress(t.Context(), "t", *stale[0].Progress))

		depth := f.Depth("t")
		assert.Equal(t, client.StateOK, depth.State)
		assert.Equal(t, new(int64(0)), depth.Depth)
	})
}

func TestTheOldestAgeIsReadOnceForEachOffset(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.Write("t", addOne)
		time.Sleep(3 * time.Second)
		f.Write("t", addOne)
		assert.InDelta(t, 3, *f.Depth("t").OldestAgeSeconds, 0.1)

		time.Sleep(time.Second)
		synctest.Wait()
		reads := f.queue.reads.Load()
		assert.InDelta(t, 4, *f.Depth("t").OldestAgeSeconds, 0.1)
		assert.Equal(t, reads, f.queue.reads.Load())

		_, err := f.Updater.Update(t.Context(), "t", update.Options{MaxRecords: 1})
		require.NoError(t, err)
		assert.InDelta(t, 1, *f.Depth("t").OldestAgeSeconds, 0.1)
	})
}

func TestAWithdrawnTableIsActiveWhileItHasRecords(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		stale := f.Catalog.Cached("t")
		require.NoError(t, f.Admin.Withdraw(t.Context(), "t"))
		assert.Empty(t, f.Inspect.Active(t.Context(), f.Catalog.AllWithWithdrawn()))

		_, err := f.Intake.Write(t.Context(), stale, intake.Request{Body: []byte(addOne)})
		require.NoError(t, err)
		assert.Len(t, f.Inspect.Active(t.Context(), f.Catalog.AllWithWithdrawn()), 1)
	})
}
