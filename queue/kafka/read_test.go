package kafka

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/queue"
	"mergeq/test/testenv"
)

func (c cluster) transactional(t *testing.T) *rdkafka.Producer {
	t.Helper()
	producer := c.foreign(t, rdkafka.ConfigMap{"transactional.id": testenv.Name()})
	require.NoError(t, producer.InitTransactions(t.Context()))
	return producer
}

func begin(t *testing.T, producer *rdkafka.Producer, topic string, values ...string) {
	t.Helper()
	require.NoError(t, producer.BeginTransaction())
	produce(t, producer, topic, values...)
}

func TestReadPassesMarkersAndAbortedRecords(t *testing.T) {
	c := shared(t)
	q, producer := c.open(t), c.transactional(t)
	topic := c.ensure(t, q)
	begin(t, producer, topic, "a", "b")
	require.NoError(t, producer.CommitTransaction(t.Context()))
	begin(t, producer, topic, "x", "y")
	require.NoError(t, producer.AbortTransaction(t.Context()))
	awaitMarks(t, q, topic, queue.Watermarks{Stable: 6, High: 6})

	byOffset := []string{"a", "b", "", "", "", ""}
	everySpan := func() {
		for to := range len(byOffset) + 1 {
			for from := range to {
				got := read(t, q, topic, int64(from), int64(to))
				assert.Equal(t, strings.Join(byOffset[from:to], ""), strings.Join(got, ""), "%d to %d", from, to)
			}
		}
	}
	everySpan()
	fill(t, q, topic, "c")
	byOffset = append(byOffset, "c")
	everySpan()
}

func TestOpenTransactionHoldsStableBack(t *testing.T) {
	c := shared(t)
	q, aborted, open := c.open(t), c.transactional(t), c.transactional(t)
	topic := c.ensure(t, q)
	fill(t, q, topic, "a")
	begin(t, aborted, topic, "x")
	begin(t, open, topic, "b")
	require.NoError(t, aborted.AbortTransaction(t.Context()))
	awaitMarks(t, q, topic, queue.Watermarks{Stable: 2, High: 4})

	// Not even the abort's marker can be seen: only the end of the partition ends this read.
	assert.Equal(t, []string{"a"}, read(t, q, topic, 0, 2))
	offset, err := q.OffsetAt(t.Context(), topic, 0, time.Now().Add(time.Hour))
	require.NoError(t, err)
	assert.Equal(t, int64(2), offset)

	require.NoError(t, open.CommitTransaction(t.Context()))
	awaitMarks(t, q, topic, queue.Watermarks{Stable: 5, High: 5})
	assert.Equal(t, []string{"b"}, read(t, q, topic, 2, 5))
}

func TestAppendsDoNotLookLikeAnOpenTransaction(t *testing.T) {
	c := shared(t)
	q := c.open(t)
	topic := c.ensure(t, q)
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for range 8 {
		writers.Go(func() {
			for ctx.Err() == nil {
				assert.NoError(t, q.Append(t.Context(), topic, one("a")))
			}
		})
	}
	for range 200 {
		marks := describe(t, q, topic).Partitions[0]
		require.Equal(t, marks.High, marks.Stable)
	}
}

func TestEmptyLogAboveZero(t *testing.T) {
	c := shared(t)
	q := c.open(t)
	topic := c.ensure(t, q)
	fill(t, q, topic, "a", "b")
	require.NoError(t, q.Trim(t.Context(), topic, 0, 2))

	assert.Equal(t, []queue.Watermarks{{Low: 2, Stable: 2, High: 2}}, describe(t, q, topic).Partitions)
	assert.Empty(t, read(t, q, topic, 2, 2))
	for _, span := range []queue.Span{{From: 1, To: 2}, {From: 2, To: 3}, {From: 5, To: 6}, {From: -1, To: 2}} {
		_, err := tryRead(t.Context(), q, topic, span)
		assert.ErrorIs(t, err, queue.ErrOutOfRange, span)
	}
}

func TestOldEndOfPartitionDoesNotEndARead(t *testing.T) {
	c := shared(t)
	q := c.open(t)
	topic := c.ensure(t, q)
	values := slices.Repeat([]string{"a"}, maxSmallSpan+2)
	produce(t, c.foreign(t, nil), topic, values...)

	// Each read stops at its last record, and leaves the event after it to the consumer's next read.
	for range 100 {
		for from := range int64(2) {
			require.Equal(t, values[from:], read(t, q, topic, from, maxSmallSpan+2))
			awaitIdle(t, q.consumers.medium)
		}
	}
	assert.Equal(t, int32(1), q.consumers.medium.consumers.Stat().TotalResources())
}

func TestAReadToTheEndOfTheLogReturnsItsConsumerAtOnce(t *testing.T) {
	c := shared(t)
	q := c.open(t)
	topic := c.ensure(t, q)
	for offset := range int64(20) {
		fill(t, q, topic, "a")
		require.Equal(t, []string{"a"}, read(t, q, topic, offset, offset+1))
		require.Zero(t, q.consumers.small.consumers.Stat().AcquiredResources())
	}
}

// awaitIdle waits until every consumer is back in its pool.
func awaitIdle(t *testing.T, p *consumerPool) {
	t.Helper()
	require.Eventually(t, func() bool { return p.consumers.Stat().AcquiredResources() == 0 }, time.Minute, time.Millisecond)
}

func TestSlowVisitIsNotSilence(t *testing.T) {
	t.Parallel()
	c := shared(t)
	q := c.open(t)
	topic := c.ensure(t, q)
	produce(t, c.foreign(t, nil), topic, slices.Repeat([]string{"a"}, 2*mediumProfile.chunkRecords)...)

	visited := 0
	require.NoError(t, q.Read(t.Context(), topic, []queue.Span{{To: 2 * int64(mediumProfile.chunkRecords)}}, func(queue.Record) error {
		if visited++; visited == 1 {
			<-time.After(stallTimeout + time.Second)
		}
		return nil
	}))
	assert.Equal(t, 2*mediumProfile.chunkRecords, visited)
}

func TestReadFailsOnADeletedTopic(t *testing.T) {
	c := shared(t)
	q := c.open(t)
	topic := c.ensure(t, q)
	fill(t, q, topic, "a")
	read(t, q, topic, 0, 1)
	c.delete(t, topic)
	eventually(t, func(c *assert.CollectT) {
		_, err := tryRead(t.Context(), q, topic, queue.Span{To: 1})
		assert.ErrorIs(c, err, queue.ErrNoTopic)
	})
}

// Consumers are reused with fetches in flight, and with partitions paused, stopped early or fetched past their spans.
func TestReusedConsumersMissNothing(t *testing.T) {
	const partitions, records = 6, 2 * maxSmallSpan
	c := shared(t)
	q := c.open(t)
	topic := c.name(t)
	require.NoError(t, q.Ensure(t.Context(), topic, partitions))
	for range records {
		require.NoError(t, q.Append(t.Context(), topic, toEveryPartition(2 << 10)[:partitions]))
	}

	var readers errgroup.Group
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		readers.Go(func() error {
			for range 100 {
				var spans []queue.Span
				want, got := map[int][]int64{}, map[int][]int64{}
				for _, partition := range random.Perm(partitions)[:1+random.IntN(partitions)] {
					from := random.Int64N(records)
					to := from + 1 + random.Int64N(records-from)
					spans = append(spans, queue.Span{Partition: partition, From: from, To: to})
					for offset := from; offset < to; offset++ {
						want[partition] = append(want[partition], offset)
					}
				}
				stopEarly := random.IntN(4) == 0
				err := q.Read(t.Context(), topic, spans, func(r queue.Record) error {
					if stopEarly {
						return io.EOF
					}
					got[r.Partition] = append(got[r.Partition], r.Offset)
					return nil
				})
				if errors.Is(err, io.EOF) {
					continue
				}
				if err != nil || !assert.Equal(t, want, got) {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, readers.Wait())
}

func TestLargeFetchesAskOneBroker(t *testing.T) {
	leaders := []int32{1, 2, 1, 2, 2}
	assert.Equal(t, []int{1, 4}, sameLeader([]int{1, 2, 4, 5}, leaders))
	assert.Equal(t, []int{5}, sameLeader([]int{5, 6}, leaders), "partitions that the topic lacks")
}

func TestAConsumerThatKnowsManyPartitionsIsReplaced(t *testing.T) {
	c := shared(t)
	q := c.open(t)
	topic := c.ensure(t, q)
	fill(t, q, topic, "a")
	lease, err := q.consumers.small.acquire(t.Context())
	require.NoError(t, err)
	old := lease.Value()
	old.knownPartitions = maxKnownPartitions
	lease.Release()

	assert.Equal(t, []string{"a"}, read(t, q, topic, 0, 1))
	eventually(t, func(c *assert.CollectT) { assert.True(c, old.client.IsClosed()) })
}

func TestIdleConsumersAreClosed(t *testing.T) {
	q := shared(t).open(t)
	pool := newConsumerPool(q.clients, smallProfile, 10*time.Millisecond)
	defer pool.close()
	lease, err := pool.acquire(t.Context())
	require.NoError(t, err)
	client := lease.Value().client
	lease.Release()
	eventually(t, func(c *assert.CollectT) { assert.True(c, client.IsClosed()) })
}
