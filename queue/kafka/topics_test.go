package kafka

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
)

var singleBrokerSettings = map[string]string{
	"retention.ms":                   "-1",
	"retention.bytes":                "-1",
	"cleanup.policy":                 "delete",
	"unclean.leader.election.enable": "false",
	"flush.messages":                 "1",
	"message.timestamp.type":         "LogAppendTime",
	"max.message.bytes":              "26214400",
	"segment.bytes":                  "134217728",
	"compression.type":               "uncompressed",
}

func TestEnsureCreatesADurableTopic(t *testing.T) {
	c := shared(t)
	c.assertSettings(t, c.ensure(t, c.open(t)), singleBrokerSettings)
}

func TestEnsureCorrectsExpiryAndCompaction(t *testing.T) {
	c := shared(t)
	topic := c.name(t)
	c.create(t, topic, 1, map[string]string{
		"retention.ms": "3600000", "retention.bytes": "1000000", "cleanup.policy": "compact,delete",
		"unclean.leader.election.enable": "true", "file.delete.delay.ms": "1234",
	})
	produce(t, c.foreign(t, nil), topic, "foreign")
	q := c.open(t)
	require.NoError(t, q.Ensure(t.Context(), topic, 1))
	c.assertSettings(t, topic, singleBrokerSettings)
	c.assertSettings(t, topic, map[string]string{"file.delete.delay.ms": "1234"})

	fill(t, q, topic, "ours")
	var records []queue.Record
	require.NoError(t, q.Read(t.Context(), topic, []queue.Span{{To: 2}}, func(record queue.Record) error {
		records = append(records, record)
		return nil
	}))
	require.Len(t, records, 2)
	assert.Equal(t, "key", string(records[0].Key))
	assert.True(t, records[0].ProducerTime)
	assert.False(t, records[1].ProducerTime)
}

func TestEnsureLeavesSettingsThatWillDo(t *testing.T) {
	c := shared(t)
	topic := c.name(t)
	chosen := map[string]string{"max.message.bytes": "50000000", "compression.type": "snappy"}
	c.create(t, topic, 1, chosen)
	require.NoError(t, c.open(t).Ensure(t.Context(), topic, 1))
	c.assertSettings(t, topic, chosen)
}

func TestPartitionAddedFromOutside(t *testing.T) {
	c := shared(t)
	q, other := c.open(t), c.open(t)
	topic := c.ensure(t, q)
	fill(t, q, topic, "a")
	read(t, q, topic, 0, 1)

	require.NoError(t, other.Ensure(t.Context(), topic, 2))
	require.NoError(t, other.Append(t.Context(), topic, []queue.Record{{Partition: 1, Value: []byte("b")}}))

	require.NoError(t, q.Ensure(t.Context(), topic, 1))
	assert.Equal(t, []queue.Watermarks{{Stable: 1, High: 1}, {Stable: 1, High: 1}}, describe(t, q, topic).Partitions)
	values, err := tryRead(t.Context(), q, topic, queue.Span{Partition: 1, To: 1})
	require.NoError(t, err)
	assert.Equal(t, []string{"b"}, values)
}

func TestTopicMadeAgain(t *testing.T) {
	c := shared(t)
	q := c.open(t)
	checkMadeAgain(t, c, q, c.ensure(t, q))
}

func checkMadeAgain(t *testing.T, c cluster, q *Queue, topic string) {
	fill(t, q, topic, "old")
	old := describe(t, q, topic)
	read(t, q, topic, 0, 1)

	c.delete(t, topic)
	eventually(t, func(c *assert.CollectT) {
		assert.ErrorIs(c, q.Describe(t.Context(), topic)[0].Err, queue.ErrNoTopic)
	})
	require.NoError(t, q.Ensure(t.Context(), topic, 1))
	fill(t, q, topic, "a", "b")
	assert.NotEqual(t, old.ID, describe(t, q, topic).ID)
	assert.Equal(t, []string{"a", "b"}, read(t, q, topic, 0, 2))
}

func TestTopicDeletedByAnotherServer(t *testing.T) {
	c := shared(t)
	q, other := c.open(t), c.open(t)
	topic := c.ensure(t, q)
	fill(t, q, topic, "a", "b")
	read(t, q, topic, 0, 2)
	old := describe(t, q, topic)

	require.NoError(t, other.Delete(t.Context(), topic))
	require.ErrorIs(t, q.Describe(t.Context(), topic)[0].Err, queue.ErrNoTopic)
	require.NoError(t, other.Ensure(t.Context(), topic, 1))

	fill(t, q, topic, "c")
	assert.NotEqual(t, old.ID, describe(t, q, topic).ID)
	fill(t, q, topic, "d")
	assert.Equal(t, []string{"c", "d"}, read(t, q, topic, 0, 2))
}
