package kafka

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/testenv"
)

func TestAForeignReadTakesBatchesOfAnySizeInOrder(t *testing.T) {
	c := shared(t)
	q, topic := c.open(t), c.name(t)
	require.NoError(t, q.Ensure(t.Context(), topic, manyPartitions))
	// The second is more than a fetch asks for, and the third is more than an ordinary response may be.
	sizes := []int{100, compressedProfile.fetchBytes + 1, compressedProfile.responseBytes + 1, 100}
	for _, size := range sizes {
		require.NoError(t, q.Append(t.Context(), topic, toEveryPartition(size)))
	}

	spans := make([]queue.Span, manyPartitions)
	for partition := range spans {
		spans[partition] = queue.Span{Partition: partition, To: int64(len(sizes))}
	}
	got := make([][]int, manyPartitions)
	require.NoError(t, queue.Confine(q, "ours.").Read(t.Context(), topic, spans, func(r queue.Record) error {
		got[r.Partition] = append(got[r.Partition], len(r.Value))
		return nil
	}))
	assert.Equal(t, slices.Repeat([][]int{sizes}, manyPartitions), got)
}

func TestAForeignReadOutlastsALongAbortedTransaction(t *testing.T) {
	testenv.Slow(t)
	const delay = 100 * time.Millisecond
	const batches = int64(stallTimeout/delay) + 20 // Each takes a fetch of its own.
	c := shared(t)
	near, far := c.open(t), open(t, Config{Brokers: c.slow(t, delay).address})
	topic := c.ensure(t, near)
	producer := c.transactional(t)
	begin(t, producer, topic)
	for range batches {
		produce(t, producer, topic, strings.Repeat("x", compressedProfile.fetchBytes))
	}
	require.NoError(t, producer.AbortTransaction(t.Context()))
	awaitMarks(t, near, topic, queue.Watermarks{Stable: batches + 1, High: batches + 1})
	fill(t, near, topic, "after")

	var values []string
	require.NoError(t, queue.Confine(far, "ours.").Read(t.Context(), topic, []queue.Span{{To: batches + 2}}, func(r queue.Record) error {
		values = append(values, string(r.Value))
		return nil
	}))
	assert.Equal(t, []string{"after"}, values)
}
