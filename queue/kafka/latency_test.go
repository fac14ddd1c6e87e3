package kafka

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/queue"
)

const manyPartitions = 128

func TestManyPartitionsOfADistantBroker(t *testing.T) {
	c := shared(t)
	proxy := c.slow(t, 70*time.Millisecond)
	near, far := c.open(t), open(t, Config{Brokers: proxy.address})
	topic := c.name(t)
	require.NoError(t, far.Ensure(t.Context(), topic, manyPartitions))

	// readAll returns how many fetches it took. One partition at a time would take at least manyPartitions.
	readAll := func(t *testing.T, from, to int64) int {
		spans := make([]queue.Span, manyPartitions)
		next := make([]int64, manyPartitions)
		for partition := range spans {
			spans[partition] = queue.Span{Partition: partition, From: from, To: to}
			next[partition] = from
		}
		before := proxy.fetches.Load()
		require.NoError(t, far.Read(t.Context(), topic, spans, func(r queue.Record) error {
			assert.Equal(t, next[r.Partition], r.Offset)
			next[r.Partition]++
			return nil
		}))
		assert.Equal(t, slices.Repeat([]int64{to}, manyPartitions), next)
		fetches := int(proxy.fetches.Load() - before)
		require.Positive(t, fetches, "the consumer went round the proxy")
		t.Logf("%d fetches", fetches)
		awaitIdle(t, far.consumers.small) // The next read uses the same consumer.
		return fetches
	}

	t.Run("append", func(t *testing.T) {
		require.NoError(t, far.Append(t.Context(), topic, toEveryPartition(100)))
	})
	t.Run("short spans", func(t *testing.T) {
		assert.Less(t, readAll(t, 0, 1), manyPartitions/16)
	})
	t.Run("short spans before a backlog", func(t *testing.T) {
		for range 4 {
			require.NoError(t, near.Append(t.Context(), topic, toEveryPartition(10<<10)))
		}
		assert.Less(t, readAll(t, 0, 2), manyPartitions/4)
	})
	t.Run("short spans of records that exceed a small fetch", func(t *testing.T) {
		require.NoError(t, near.Append(t.Context(), topic, toEveryPartition(2*smallProfile.partitionBytes)))
		assert.Less(t, readAll(t, 5, 6), manyPartitions/4)
	})
	t.Run("concurrent searches and trims", func(t *testing.T) {
		var calls errgroup.Group
		calls.SetLimit(32)
		for partition := range manyPartitions {
			calls.Go(func() error {
				end, err := far.OffsetAt(t.Context(), topic, partition, time.Now().Add(time.Hour))
				if err != nil {
					return err
				}
				return far.Trim(t.Context(), topic, partition, end-1)
			})
		}
		require.NoError(t, calls.Wait())
		for _, marks := range describe(t, far, topic).Partitions {
			assert.Equal(t, queue.Watermarks{Low: 5, Stable: 6, High: 6}, marks)
		}
	})
}

func toEveryPartition(size int) []queue.Record {
	records := make([]queue.Record, manyPartitions)
	for partition := range records {
		records[partition] = queue.Record{Partition: partition, Value: make([]byte, size)}
	}
	return records
}
