package kafka

import (
	"testing"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/internal/testenv"
	"mergeq/queue"
)

func TestFatalProducerIsReplaced(t *testing.T) {
	c := shared(t)
	q := c.open(t)
	topic := c.ensure(t, q)
	fill(t, q, topic, "before")

	broken, err := q.producers.acquire()
	require.NoError(t, err)
	broken.client.TestFatalError(rdkafka.ErrOutOfOrderSequenceNumber, "planted")
	broken.release()

	eventually(t, func(c *assert.CollectT) {
		if err := q.Append(t.Context(), topic, one("after")); !assert.NoError(c, err) {
			assert.ErrorIs(t, err, queue.ErrNotQueued)
		}
	})
	assert.Equal(t, []string{"before", "after"}, read(t, q, topic, 0, describe(t, q, topic).Partitions[0].High))
	eventually(t, func(c *assert.CollectT) { assert.True(c, broken.client.IsClosed()) })
}

func TestRefusedAppendsQueueNothing(t *testing.T) {
	c := shared(t)
	q := c.open(t)
	topic := c.ensure(t, q)
	for name, last := range map[string]queue.Record{
		"too large":          {Partition: 0, Value: make([]byte, queue.MaxValue+1)},
		"missing partition":  {Partition: 1},
		"negative partition": {Partition: -1},
	} {
		assert.ErrorIs(t, q.Append(t.Context(), topic, append(one("a"), last)), queue.ErrNotQueued, name)
	}
	assert.Zero(t, describe(t, q, topic).Partitions[0].High)
	assert.Zero(t, q.lane(topic).records)

	err := q.Append(t.Context(), testenv.Name(), one("a"))
	assert.ErrorIs(t, err, queue.ErrNotQueued)
	assert.ErrorIs(t, err, queue.ErrNoTopic)
}

func TestHeadersAreSentOnlyWhenSet(t *testing.T) {
	assert.Empty(t, toMessage("topic", &queue.Record{}, 7, 256).Headers)
	assert.Equal(t,
		[]rdkafka.Header{{Key: "idempotency-key", Value: []byte("k")}, {Key: "mergeq-digest", Value: []byte("d")}},
		toMessage("topic", &queue.Record{IdempotencyKey: "k", Digest: "d"}, 7, 256).Headers)
}
