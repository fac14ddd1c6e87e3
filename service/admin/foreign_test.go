package admin_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/service"
	"mergeq/service/admin"
	"mergeq/service/fault"
	"mergeq/service/servicetest"
)

const (
	theirTopic = "theirs"
	counterOfS = `"stream": "s", ` + servicetest.Counter
)

// A skewedQueue dates each record by a producer's clock that is wrong by skew.
type skewedQueue struct {
	queue.Queue
	skew time.Duration
}

func (skewedQueue) KeepsProducerTimes(context.Context, string) (bool, error) { return true, nil }

func (q skewedQueue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	return q.Queue.Read(ctx, topic, spans, func(record queue.Record) error {
		record.Time = record.Time.Add(q.skew)
		record.ProducerTime = true
		return visit(record)
	})
}

// withTheirTopic runs a test on a fake clock, with a stream s that reads theirTopic and feeds the counter t.
func withTheirTopic(t *testing.T, skew time.Duration, fields string, test func(*testing.T, fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		server := in.Start(func(config *service.Config) { config.Queue = skewedQueue{Queue: in.Queue, skew: skew} })
		require.NoError(t, in.Queue.Ensure(t.Context(), theirTopic, 1))
		f := fixture{Server: server, in: in, t: t}
		f.DeclareStream("s", `"topic": "theirs"`+fields)
		f.Declare("t", counterOfS)
		test(t, f)
	})
}

// produce appends a record to theirTopic.
func (f fixture) produce(value, idempotencyKey string) {
	f.t.Helper()
	records := []queue.Record{{Value: []byte(value), IdempotencyKey: idempotencyKey}}
	require.NoError(f.t, f.in.Queue.Append(f.t.Context(), theirTopic, records))
}

func TestAForeignTopicsIDsExpireByPosition(t *testing.T) {
	const decade = 10 * 365 * 24 * time.Hour
	for name, skew := range map[string]time.Duration{"future": decade, "ancient": -decade} {
		t.Run(name, func(t *testing.T) {
			withTheirTopic(t, skew, `, "id": "id", "dedup_window": "5s"`, func(t *testing.T, f fixture) {
				expire := func() (anyLeft bool) {
					time.Sleep(20 * time.Second)
					require.NoError(t, f.Admin.ExpireDedupEntries(t.Context(), f.Catalog.Cached("s")))
					runs, err := f.DB.DedupRuns(t.Context(), "s")
					require.NoError(t, err)
					return len(runs) > 0
				}
				f.produce(`{"id": 1, "k": "a", "n": 1}`, "")
				f.Update("s")
				for range 3 {
					require.True(t, expire(), "the log still holds the record")
				}

				// The log is never empty, and turns over twice.
				for offset := range int64(2) {
					f.produce(`{"id": 2, "k": "a", "n": 1}`, "")
					require.NoError(t, f.in.Queue.Trim(t.Context(), theirTopic, 0, offset+1))
					expire()
				}
				assert.False(t, expire(), "all that the log holds came a window later")
			})
		})
	}
}

func TestAFillFromBeforeAChangeOfIDNeedsForce(t *testing.T) {
	withTheirTopic(t, 0, "", func(t *testing.T, f fixture) {
		const write = `{"id": 1, "k": "a", "n": 1}`
		f.produce(write, "")
		f.Update("s")
		f.DeclareStream("s", `"topic": "theirs", "id": "id"`)
		f.produce(write, "")
		f.produce(write, "")
		f.Update("s")

		_, err := f.TryDeclare("whole", counterOfS+`, "start": "earliest"`, admin.DeclareOptions{})
		servicetest.RequireFault(t, err, fault.NeedsForce)
		require.ErrorContains(t, err, `"id" has changed`)
		_, err = f.TryDeclare("whole", counterOfS+`, "start": "earliest"`, admin.DeclareOptions{Force: true})
		require.NoError(t, err)

		f.Declare("later", counterOfS+`, "start": "1"`)
		f.Update("s")
		assert.EqualValues(t, 1, f.in.Number("SELECT n FROM later"))
	})
}

func TestAForeignTopicsIdempotencyKeysAreIgnored(t *testing.T) {
	withTheirTopic(t, 0, "", func(t *testing.T, f fixture) {
		f.produce(`{"k": "a", "n": 1}`, "order-7")
		f.produce(`{"k": "a", "n": 1}`, "order-7")
		f.produce(`{"k": "a", "n": 10}`, "order-7")
		assert.Zero(t, f.Update("s").Rejected)
		assert.EqualValues(t, 12, f.sum())
	})
}
