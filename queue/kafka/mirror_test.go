package kafka

import (
	"context"
	"testing"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/harness"
	"mergeq/test/testenv"
)

func TestMirrorShowsLagInKafkasOwnTool(t *testing.T) {
	c, group := shared(t), testenv.Name()
	q := open(t, Config{Brokers: c.brokers, Group: group})
	topic := c.ensure(t, q)
	t.Cleanup(func() {
		_, err := c.admin.DeleteConsumerGroups(context.Background(), []string{group})
		assert.NoError(t, err)
	})
	fill(t, q, topic, "a", "b", "c", "d", "e")
	read(t, q, topic, 0, 5)

	q.Mirror(testenv.Name(), []int64{7}) // A missing topic must not spoil the commit.
	q.Mirror(topic, []int64{1})
	c.awaitMirrored(t, group, topic, 1)
	q.Mirror(topic, []int64{4})
	q.Mirror(topic, []int64{2})
	require.NoError(t, q.Close())

	output, err := harness.RunKafkaTool(t.Context(), "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
		"--bootstrap-server", c.brokers, "--describe", "--group", group)
	require.NoError(t, err)
	assert.Regexp(t, topic+` +0 +2 +5 +3 `, output, "partition, offset, end, lag")
}

func (c cluster) awaitMirrored(t *testing.T, group, topic string, want rdkafka.Offset) {
	t.Helper()
	request := []rdkafka.ConsumerGroupTopicPartitions{{Group: group, Partitions: []rdkafka.TopicPartition{{Topic: &topic}}}}
	eventually(t, func(collect *assert.CollectT) {
		result, err := c.admin.ListConsumerGroupOffsets(t.Context(), request)
		require.NoError(collect, err)
		assert.Equal(collect, want, result.ConsumerGroupsTopicPartitions[0].Partitions[0].Offset)
	})
}
