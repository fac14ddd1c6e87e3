package intake_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/client"
	"mergeq/queue"
	"mergeq/service"
	"mergeq/service/fault"
	"mergeq/service/intake"
	"mergeq/service/servicetest"
)

const (
	addOne = `{"k": "a", "n": 1}`
	// negative is a valid write, which servicetest.CheckedCounter rejects.
	negative   = `{"k": "b", "n": -1}`
	directMode = servicetest.Counter + `, "mode": "direct"`
)

// A testQueue counts how often the table t is described, and fails its appends with appendErr.
type testQueue struct {
	queue.Queue
	describes atomic.Int64
	appendErr error
	// afterAppend, if set, is called after each append to the table t.
	afterAppend func()
}

func (q *testQueue) Describe(ctx context.Context, topics ...string) []queue.Log {
	if slices.Contains(topics, "test.t") {
		q.describes.Add(1)
	}
	return q.Queue.Describe(ctx, topics...)
}

func (q *testQueue) Append(ctx context.Context, topic string, records []queue.Record) error {
	if topic == "test.t" && q.appendErr != nil {
		return q.appendErr
	}
	if topic == "test.t" && q.afterAppend != nil {
		defer q.afterAppend()
	}
	return q.Queue.Append(ctx, topic, records)
}

func startWithTestQueue(in *servicetest.Install) (*servicetest.Server, *testQueue) {
	q := &testQueue{Queue: in.Queue}
	return in.Start(func(config *service.Config) { config.Queue = q }), q
}

// send sends a request to the table t, which must accept it.
func send(t *testing.T, server *servicetest.Server, request intake.Request) intake.Receipt {
	t.Helper()
	receipt, err := server.Intake.Write(t.Context(), server.Catalog.Cached("t"), request)
	require.NoError(t, err)
	return receipt
}

func TestOneInvalidWriteRefusesTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := servicetest.New(t).Start()
		server.Declare("t", servicetest.Counter)

		_, err := server.TryWrite("t", addOne+`{"k": "a", "n": "many"}`)
		facts := servicetest.RequireFault(t, err, fault.InvalidWrite)
		assert.EqualValues(t, 1, *facts.Index)
		assert.Zero(t, *server.Depth("t").Depth)
		assert.Zero(t, server.Intake.Accepted("t"))
	})
}

func TestAWriteMayUseAColumnThatAnotherServerJustAdded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		server, other := in.Start(), in.Start()
		stale := server.Declare("t", servicetest.Counter)
		other.Declare("t", strings.Replace(servicetest.Counter, `"sum"}`, `"sum"}, {"name": "m", "type": "int"}`, 1))

		_, err := server.Intake.Write(t.Context(), stale, intake.Request{Body: []byte(`{"k": "a", "m": 7}`)})
		require.NoError(t, err)
		server.Update("t")
		assert.EqualValues(t, 7, in.Number("SELECT m FROM t"))
	})
}

func TestAFailedAppendSaysWhetherTheRequestMayBeKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, q := startWithTestQueue(servicetest.New(t))
		server.Declare("t", servicetest.Counter)

		q.appendErr = fmt.Errorf("%w: %w", queue.ErrNotQueued, queue.ErrFull)
		_, err := server.TryWrite("t", addOne)
		assert.Equal(t, client.ProblemQueuedNo, servicetest.RequireFault(t, err, fault.DiskFull).Queued)

		q.appendErr = errors.New("the broker did not answer")
		_, err = server.TryWrite("t", addOne)
		assert.Equal(t, client.ProblemQueuedUnknown, servicetest.RequireFault(t, err, fault.Unavailable).Queued)
		assert.Zero(t, server.Intake.Accepted("t"))
	})
}

func TestConcurrentWritesAreAllCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := servicetest.New(t).Start()
		server.Declare("t", servicetest.Counter)
		var writers sync.WaitGroup
		for range 50 {
			writers.Go(func() { server.Write("t", addOne+addOne) })
		}
		writers.Wait()
		assert.EqualValues(t, 100, server.Intake.Accepted("t"))
	})
}

func TestALargeBodyKeepsItsOrderAndItsIndexes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const writes, keys = 60_000, 10
		in := servicetest.New(t)
		server := in.Start()
		server.Declare("t", `"key": ["k"], "columns": [{"name": "k", "type": "int"}, {"name": "n", "type": "int"}], "partitions": 4`)
		var body strings.Builder
		for i := range writes {
			fmt.Fprintf(&body, "{\"k\": %d, \"n\": %d}\n", i%keys, i/keys)
		}
		require.Greater(t, body.Len(), 1<<20, "only such a body is checked in halves")

		_, err := server.TryWrite("t", body.String()+`{"k": "x"}`)
		assert.EqualValues(t, writes, *servicetest.RequireFault(t, err, fault.InvalidWrite).Index)

		assert.Equal(t, writes, server.Write("t", body.String()).Accepted)
		assert.EqualValues(t, writes, server.Update("t").Writes)
		assert.EqualValues(t, writes/keys-1, in.Number("SELECT min(n) FROM t"), "each key has its last write")
	})
}
