package kafka

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"mergeq/queue"
	"mergeq/queue/queuetest"
	"mergeq/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	c := shared(t)
	queuetest.Run(t, func(t *testing.T) queue.Queue { return &tidyQueue{Queue: c.open(t), t: t, cluster: c} })
}

// A tidyQueue deletes its topics after the test.
type tidyQueue struct {
	*Queue
	t       *testing.T
	cluster cluster
	seen    sync.Map
}

func (q *tidyQueue) Ensure(ctx context.Context, topic string, partitions int) error {
	if _, seen := q.seen.LoadOrStore(topic, true); !seen {
		q.t.Cleanup(func() { q.cluster.delete(q.t, topic) })
	}
	return q.Queue.Ensure(ctx, topic, partitions)
}

// A cluster is some brokers, and an operator's client of them.
type cluster struct {
	brokers string
	admin   *rdkafka.AdminClient
}

func shared(t testing.TB) cluster { return connect(t, testenv.Kafka(t)) }

func connect(t testing.TB, brokers string) cluster {
	t.Helper()
	admin, err := rdkafka.NewAdminClient(&rdkafka.ConfigMap{"bootstrap.servers": brokers, "log_level": 0, "reconnect.backoff.max.ms": 500})
	require.NoError(t, err)
	t.Cleanup(admin.Close)
	return cluster{brokers, admin}
}

func (c cluster) open(t testing.TB) *Queue { return open(t, Config{Brokers: c.brokers}) }

func open(t testing.TB, config Config) *Queue {
	t.Helper()
	if config.Log == nil {
		config.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	q, err := Open(config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, q.Close()) })
	return q
}

// name returns a name for a topic, which is deleted after the test.
func (c cluster) name(t testing.TB) string {
	topic := testenv.Name()
	t.Cleanup(func() { c.delete(t, topic) })
	return topic
}

// ensure makes a topic of one partition through the queue.
func (c cluster) ensure(t testing.TB, q *Queue) string {
	t.Helper()
	topic := c.name(t)
	require.NoError(t, q.Ensure(t.Context(), topic, 1))
	return topic
}

// create makes a topic of one partition as an operator would.
func (c cluster) create(t testing.TB, topic string, replicas int, config map[string]string) {
	t.Helper()
	results, err := c.admin.CreateTopics(t.Context(), []rdkafka.TopicSpecification{
		{Topic: topic, NumPartitions: 1, ReplicationFactor: replicas, Config: config},
	})
	require.NoError(t, err)
	require.NoError(t, translate(results[0].Error))
}

func (c cluster) delete(t testing.TB, topic string) {
	t.Helper()
	_, err := c.admin.DeleteTopics(context.Background(), []string{topic})
	require.NoError(t, err)
}

func (c cluster) assertSettings(t *testing.T, topic string, want map[string]string) {
	t.Helper()
	eventually(t, func(collect *assert.CollectT) {
		actual, err := (&admin{client: c.admin}).topicSettings(t.Context(), topic)
		require.NoError(collect, err)
		for name, value := range want {
			assert.Equal(collect, value, actual[name].Value, name)
		}
	})
}

// foreign returns a producer that is not the queue's.
func (c cluster) foreign(t *testing.T, properties rdkafka.ConfigMap) *rdkafka.Producer {
	t.Helper()
	properties = mergeProperties(properties, rdkafka.ConfigMap{
		"bootstrap.servers": c.brokers, "go.events.channel.size": 100, "go.produce.channel.size": 0,
	})
	producer, err := rdkafka.NewProducer(&properties)
	require.NoError(t, err)
	t.Cleanup(producer.Close)
	return producer
}

func produce(t *testing.T, producer *rdkafka.Producer, topic string, values ...string) {
	t.Helper()
	_, err := producer.GetMetadata(&topic, false, 30_000)
	require.NoError(t, err)
	reports := make(chan rdkafka.Event, len(values))
	for _, value := range values {
		message := rdkafka.Message{TopicPartition: rdkafka.TopicPartition{Topic: &topic}, Key: []byte("key"), Value: []byte(value)}
		require.NoError(t, producer.Produce(&message, reports))
	}
	for range values {
		require.NoError(t, (<-reports).(*rdkafka.Message).TopicPartition.Error)
	}
}

func one(value string) []queue.Record { return []queue.Record{{Value: []byte(value)}} }

func fill(t testing.TB, q *Queue, topic string, values ...string) {
	t.Helper()
	for _, value := range values {
		require.NoError(t, q.Append(t.Context(), topic, one(value)))
	}
}

func describe(t testing.TB, q *Queue, topic string) queue.Log {
	t.Helper()
	log := q.Describe(t.Context(), topic)[0]
	require.NoError(t, log.Err)
	return log
}

func tryRead(ctx context.Context, q *Queue, topic string, span queue.Span) (values []string, err error) {
	err = q.Read(ctx, topic, []queue.Span{span}, func(record queue.Record) error {
		values = append(values, string(record.Value))
		return nil
	})
	return values, err
}

func read(t testing.TB, q *Queue, topic string, from, to int64) []string {
	t.Helper()
	values, err := tryRead(t.Context(), q, topic, queue.Span{From: from, To: to})
	require.NoError(t, err)
	return values
}

// eventually waits for the brokers, which send no signal.
func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 20*time.Millisecond)
}

func awaitMarks(t *testing.T, q *Queue, topic string, want queue.Watermarks) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, []queue.Watermarks{want}, q.Describe(t.Context(), topic)[0].Partitions)
	})
}
