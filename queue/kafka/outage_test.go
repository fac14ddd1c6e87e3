package kafka

import (
	"errors"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

// TestPrivateBroker shares one JVM among the tests that need to configure or break it.
func TestPrivateBroker(t *testing.T) {
	broker := startSecureBroker(t)
	t.Run("least rights over TLS and SCRAM", broker.testLeastRights)
	t.Run("wrong password", broker.testWrongPassword)
	t.Run("frozen", func(t *testing.T) { testFrozen(t, broker.KafkaCluster) })
	t.Run("killed", func(t *testing.T) { testKilled(t, broker.KafkaCluster) })
}

func testFrozen(t *testing.T, brokers *harness.KafkaCluster) {
	c := connect(t, brokers.Addrs())
	q := c.open(t)
	topic := c.ensure(t, q)
	fill(t, q, topic, "before")
	read(t, q, topic, 0, 1)

	require.NoError(t, brokers.Brokers[0].Signal(syscall.SIGSTOP))
	assertDown(t, q, topic)
	require.NoError(t, brokers.Brokers[0].Signal(syscall.SIGCONT))
	assertRecovers(t, q, topic)
}

func testKilled(t *testing.T, brokers *harness.KafkaCluster) {
	c := connect(t, brokers.Addrs())
	q, closing := c.open(t), c.open(t)
	topic := c.ensure(t, q)
	fill(t, closing, topic, "before")
	read(t, closing, topic, 0, 1)
	read(t, q, topic, 0, 1)

	brokers.Kill()
	late := c.open(t)
	closing.Mirror(topic, []int64{1})
	assert.NoError(t, closing.Close())
	assertDown(t, q, topic)

	require.NoError(t, brokers.Start(t.Context()))
	assertRecovers(t, q, topic)
	assertRecovers(t, late, topic)
	// The restart raised the leader epoch, which a topic that is made again starts below.
	checkMadeAgain(t, c, q, topic)
}

func assertDown(t *testing.T, q *Queue, topic string) {
	ctx := t.Context()
	var calls sync.WaitGroup
	calls.Go(func() {
		if err := q.Append(ctx, topic, one("unknown")); assert.Error(t, err) {
			assert.NotErrorIs(t, err, queue.ErrNotQueued, "it was handed to the producer")
		}
		assert.ErrorIs(t, q.Append(ctx, topic, one("refused")), queue.ErrNotQueued)
	})
	for _, call := range []func() error{
		func() error { return q.Ping(ctx) },
		func() error { return q.Ensure(ctx, topic, 1) },
		func() error { return q.Describe(ctx, topic)[0].Err },
		func() error { return q.Trim(ctx, topic, 0, 1) },
		func() error { _, err := tryRead(ctx, q, topic, queue.Span{To: 1}); return err },
	} {
		calls.Go(func() {
			err := call()
			assert.Error(t, err)
			for _, alarm := range []error{queue.ErrNoTopic, queue.ErrOutOfRange, queue.ErrUnsafe} {
				assert.NotErrorIs(t, err, alarm, "an outage must not look like lost records")
			}
		})
	}
	calls.Wait()
}

func assertRecovers(t *testing.T, q *Queue, topic string) {
	eventually(t, func(c *assert.CollectT) {
		after := one("after")
		require.NoError(c, q.Ping(t.Context()))
		require.NoError(c, q.Append(t.Context(), topic, after))
		log := q.Describe(t.Context(), topic)[0]
		require.NoError(c, log.Err)
		values, err := tryRead(t.Context(), q, topic, queue.Span{To: log.Partitions[0].Stable})
		require.NoError(c, err)
		assert.Equal(t, "before", values[0])
		assert.Contains(t, values, "after")
		assert.NotContains(t, values, "refused")
	})
}

func TestThreeBrokers(t *testing.T) {
	brokers := testenv.PrivateKafka(t, harness.KafkaOptions{Brokers: 3})
	c := connect(t, brokers.Addrs())
	q := c.open(t)
	eventually(t, func(c *assert.CollectT) {
		count, err := q.admin.countBrokers(t.Context())
		require.NoError(c, err)
		assert.Equal(c, 3, count)
	})
	healthy, stuck := testenv.Name(), testenv.Name()
	require.NoError(t, q.Ensure(t.Context(), healthy, 1))
	c.assertSettings(t, healthy, map[string]string{"min.insync.replicas": "2", "flush.messages": "9223372036854775807"})
	c.create(t, stuck, 3, map[string]string{"min.insync.replicas": "3"})
	require.NoError(t, q.Ensure(t.Context(), stuck, 1))
	fill(t, q, healthy, "before")
	fill(t, q, stuck, "before")

	t.Run("large records come from each leader", func(t *testing.T) { testLargeRecordsOfManyLeaders(t, q) })

	descriptions, err := q.describeTopics(t.Context(), healthy)
	require.NoError(t, err)
	partition := descriptions[0].Partitions[0]
	assert.Len(t, partition.Replicas, 3)
	// Brokers name one of their number at random as the controller. Let it be the one that dies.
	eventually(t, func(c *assert.CollectT) {
		cluster, err := q.admin.client.DescribeCluster(t.Context())
		require.NoError(c, err)
		assert.Equal(c, partition.Leader.ID, cluster.Controller.ID)
	})
	brokers.Brokers[partition.Leader.ID].Kill()

	t.Run("a new leader takes over", func(t *testing.T) { assertRecovers(t, q, healthy) })
	t.Run("a stuck topic leaves the others working", func(t *testing.T) { testStuck(t, q, stuck, healthy) })
}

func testLargeRecordsOfManyLeaders(t *testing.T, q *Queue) {
	const partitions = 6
	topic := testenv.Name()
	require.NoError(t, q.Ensure(t.Context(), topic, partitions))
	var spans []queue.Span
	for partition := range partitions {
		record := queue.Record{Partition: partition, Value: make([]byte, 2*ordinaryResponseBytes)}
		require.NoError(t, q.Append(t.Context(), topic, []queue.Record{record}))
		spans = append(spans, queue.Span{Partition: partition, To: 1})
	}

	var visited []int
	require.NoError(t, q.Read(t.Context(), topic, spans, func(r queue.Record) error {
		visited = append(visited, r.Partition)
		return nil
	}))
	assert.ElementsMatch(t, []int{0, 1, 2, 3, 4, 5}, visited)
}

func testStuck(t *testing.T, q *Queue, stuck, healthy string) {
	const fit = topicMainBytes / queue.MaxValue
	value, results := make([]byte, queue.MaxValue), make(chan error)
	for range fit + 1 {
		go func() { results <- q.Append(t.Context(), stuck, []queue.Record{{Value: value}}) }()
	}
	first := <-results
	assert.ErrorIs(t, first, queue.ErrBusy)
	assert.ErrorIs(t, first, queue.ErrNotQueued)
	assert.NoError(t, q.Append(t.Context(), healthy, []queue.Record{{Value: value[:1<<20]}}))

	for range fit {
		err := <-results
		assert.True(t, err != nil && !errors.Is(err, queue.ErrBusy), "got %v", err)
	}
	assertBuffersAreFree(t, q, stuck)
	assert.NoError(t, q.Append(t.Context(), healthy, one("still")))
}
