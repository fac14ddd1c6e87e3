package queuetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/queue"
)

func appendStoresFields(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 2)
	sent := []queue.Record{
		{Partition: 1, Value: []byte("{\"id\":1}\n{\"id\":2}\n"), IdempotencyKey: "clé 1", Digest: "0f3a", Revision: math.MaxUint64},
		{Partition: 1, Value: []byte("{}"), Revision: 1},
		{Partition: 1, Value: []byte{0, 0xff, '\n'}},
		{Partition: 1, Value: []byte("backdated"), Time: time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)},
	}
	for _, r := range sent {
		tp.append(r)
	}

	stored := tp.read(queue.Span{Partition: 1, To: int64(len(sent))})
	require.Len(t, stored, len(sent))
	for i, want := range sent {
		assert.WithinDuration(t, time.Now(), stored[i].Time, time.Hour, "the time is the log's own")
		// The queue sets these fields.
		want.Offset = int64(i)
		want.Time = stored[i].Time
		want.Producer = stored[i].Producer
		want.Sequence = stored[i].Sequence
		assert.Equal(t, want, stored[i])
	}
}

func appendCountsOffsets(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 3)
	other := newTopic(t, q, 1)
	other.fill("elsewhere")
	tp.fill("a", "b")

	records := tp.append(record(2, "x"), record(0, "c"))

	assert.Contains(t, []int64{0, -1}, records[0].Offset)
	assert.Contains(t, []int64{2, -1}, records[1].Offset)
	assert.Equal(t, []queue.Watermarks{marks(0, 3), marks(0, 0), marks(0, 1)}, tp.describe().Partitions)
	assert.Equal(t, []string{"a", "b", "c"}, values(tp.read(queue.Span{To: 3})))
	assert.Equal(t, []string{"x"}, values(tp.read(queue.Span{Partition: 2, To: 1})))
}

func appendLargest(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 1)
	value := noise(queue.MaxValue)
	tp.append(queue.Record{Value: value, IdempotencyKey: "key", Digest: "digest"})
	tp.fill("next")

	stored := tp.read(queue.Span{To: 2})
	require.Len(t, stored, 2)
	assert.True(t, bytes.Equal(value, stored[0].Value), "the value changed")
	assert.Equal(t, "next", string(stored[1].Value))
}

func appendLetsGo(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 1)
	records := tp.append(record(0, "kept"))
	clear(records[0].Value)
	clear(records)
	assert.Equal(t, []string{"kept"}, values(tp.read(queue.Span{To: 1})))
}

// appendCancelled hangs up at varied moments. Any outcome is allowed, if it is reported truly.
func appendCancelled(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 1)
	outcomes := map[string]error{"last": nil}
	for i := range 40 {
		value := fmt.Sprint(i)
		records := []queue.Record{record(0, value)}
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i*i)*time.Microsecond)
		outcomes[value] = q.Append(ctx, tp.name, records)
		cancel()
		clear(records[0].Value)
		clear(records)
	}
	tp.fill("last")

	stored := values(tp.read(queue.Span{To: tp.describe().Partitions[0].Stable}))
	for value, err := range outcomes {
		if err == nil {
			assert.Contains(t, stored, value)
		} else if errors.Is(err, queue.ErrNotQueued) {
			assert.NotContains(t, stored, value)
		}
	}
	for _, value := range stored {
		assert.Contains(t, outcomes, value, "stored twice, or read after Append returned")
		delete(outcomes, value)
	}
}

func appendConcurrently(t *testing.T, q queue.Queue) {
	const callers, each = 16, 25
	tp := newTopic(t, q, 1)
	var group errgroup.Group
	var acknowledged [callers][each]queue.Record
	for caller := range callers {
		group.Go(func() error { return appendSeries(tp, caller, acknowledged[caller][:]) })
	}
	require.NoError(t, group.Wait())
	require.Equal(t, marks(0, callers*each), tp.describe().Partitions[0])

	offsets := map[string]int64{}
	for _, r := range tp.read(queue.Span{To: callers * each}) {
		offsets[string(r.Value)] = r.Offset
	}
	require.Len(t, offsets, callers*each)
	for _, series := range acknowledged {
		var order []int64
		for _, r := range series {
			order = append(order, offsets[string(r.Value)])
			assert.Contains(t, []int64{offsets[string(r.Value)], -1}, r.Offset)
		}
		assert.IsIncreasing(t, order)
	}
}

// appendSeries appends a record for each slot, and checks that High covers it at once.
func appendSeries(tp topic, caller int, slots []queue.Record) error {
	for i := range slots {
		slots[i] = record(0, fmt.Sprint(caller, i))
		if err := tp.q.Append(tp.t.Context(), tp.name, slots[i:i+1]); err != nil {
			return err
		}
		log := tp.q.Describe(tp.t.Context(), tp.name)[0]
		if log.Err != nil {
			return log.Err
		}
		assert.Greater(tp.t, log.Partitions[0].High, slots[i].Offset)
	}
	return nil
}
