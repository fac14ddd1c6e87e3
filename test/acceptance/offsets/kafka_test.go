package offsets

import (
	"encoding/binary"
	"regexp"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/apptest"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

func newAdmin(t *testing.T) *kafka.AdminClient {
	t.Helper()
	admin, err := kafka.NewAdminClient(&kafka.ConfigMap{"bootstrap.servers": testenv.Kafka(t)})
	require.NoError(t, err)
	t.Cleanup(admin.Close)
	return admin
}

func TestATopicMadeAgainIsNoticedAfterItRegrows(t *testing.T) {
	in := apptest.New(t, apptest.Full)
	table := in.Start().Declare("t", apptest.Counter)
	add(table, 1)
	table.Update()

	oldID := in.Queue.Describe(t.Context(), topic(table))[0].ID
	_, err := newAdmin(t).DeleteTopics(t.Context(), []string{topic(table)})
	require.NoError(t, err)
	until(t, true, func() bool { return in.Queue.Describe(t.Context(), topic(table))[0].ID != oldID })
	assert.Equal(t, "gap null", state(table))
	assert.Equal(t, "replaced", table.Do(409, post, "/update", "").Get("gap.cause").String())

	add(table, 10, 100)
	assert.Equal(t, "replaced", table.Do(409, post, "/update", "").Get("gap.cause").String())
	table.Do(200, post, "/seek", `{"to": "earliest", "force": true}`)
	table.Update()
	assert.EqualValues(t, 111, total(table))
}

func TestAnotherProducersTransactions(t *testing.T) {
	table := apptest.New(t, apptest.Full).Start().Declare("t", apptest.Counter)
	producer, err := kafka.NewProducer(&kafka.ConfigMap{"bootstrap.servers": testenv.Kafka(t), "transactional.id": testenv.Name()})
	require.NoError(t, err)
	defer producer.Close()
	require.NoError(t, producer.InitTransactions(t.Context()))
	begin := func(value string) {
		delivered := make(chan kafka.Event, 1)
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.Produce(&kafka.Message{TopicPartition: kafka.TopicPartition{Topic: new(topic(table))}, Value: []byte(value)}, delivered))
		require.NoError(t, (<-delivered).(*kafka.Message).TopicPartition.Error)
	}
	// Markers are written after the producer hears of the commit.
	settled := func(offset string) {
		until(t, offset, func() string { return table.Get("/offsets?at=latest").Get("partitions.0.offset").Raw })
	}

	begin(`{"k":"a","n":1}`)
	require.NoError(t, producer.CommitTransaction(t.Context()))
	begin(`{"k":"a","n":10}`)
	require.NoError(t, producer.AbortTransaction(t.Context()))
	settled("4")
	assert.Equal(t, `[1,true]`, table.Update().Get("[records,complete]").Raw)
	assert.Equal(t, "ok 0", state(table))

	begin(`{"k":"a","n":100}`)
	table.Do(202, post, "/writes?wait=true", `{"k":"a","n":1000}`)
	assert.Equal(t, `[0,false]`, table.Update().Get("[records,complete]").Raw)
	require.NoError(t, producer.CommitTransaction(t.Context()))
	settled("7")
	assert.Equal(t, `[2,true]`, table.Update().Get("[records,complete]").Raw)
	assert.EqualValues(t, 1101, total(table))
}

// storeAgain appends a copy of each of a table's first records, as a producer can around an election.
func storeAgain(t *testing.T, in *apptest.Install, table apptest.Table, records int64) {
	producer, err := kafka.NewProducer(&kafka.ConfigMap{"bootstrap.servers": testenv.Kafka(t)})
	require.NoError(t, err)
	defer producer.Close()
	require.NoError(t, in.Queue.Read(t.Context(), topic(table), []queue.Span{{To: records}}, func(r queue.Record) error {
		key := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte("\x00mergeq"), r.Producer), r.Sequence)
		delivered := make(chan kafka.Event, 1)
		require.NoError(t, producer.Produce(&kafka.Message{
			TopicPartition: kafka.TopicPartition{Topic: new(topic(table))}, Key: key, Value: r.Value,
		}, delivered))
		return (<-delivered).(*kafka.Message).TopicPartition.Error
	}))
}

func TestARecordThatKafkaStoredTwiceCountsOnce(t *testing.T) {
	in := apptest.New(t, apptest.Full)
	table := in.Start().Declare("t", apptest.Counter)
	add(table, 1, 10)
	storeAgain(t, in, table, 2)
	add(table, 100)

	assert.EqualValues(t, 1, table.Do(200, post, "/update?to=3", "").Get("duplicates").Int())
	assert.EqualValues(t, 1, in.Start().Table("t").Update().Get("duplicates").Int())
	assert.EqualValues(t, 111, total(table))

	table.Do(200, post, "/seek", `{"to": "earliest", "force": true}`)
	table.Update()
	assert.EqualValues(t, 222, total(table))
}

func TestSkippingARecordLetsNoCopyThrough(t *testing.T) {
	in := apptest.New(t, apptest.Full)
	table := in.Start().Declare("t", apptest.Counter)
	add(table, 1)
	table.Update()
	add(table, 10)
	storeAgain(t, in, table, 1)
	add(table, 100)

	table.Do(200, post, "/seek", `{"to": 2, "force": true}`)
	assert.EqualValues(t, 1, table.Update().Get("duplicates").Int())
	assert.EqualValues(t, 101, total(table))
}

func TestDeclaringCorrectsATopicThatWouldLoseRecords(t *testing.T) {
	in, admin := apptest.New(t, apptest.Full), newAdmin(t)
	name := in.Namespace + ".t"
	_, err := admin.CreateTopics(t.Context(), []kafka.TopicSpecification{{
		Topic: name, NumPartitions: 1, ReplicationFactor: 1, Config: map[string]string{"retention.ms": "1000", "cleanup.policy": "compact"},
	}})
	require.NoError(t, err)
	in.Start().Declare("t", apptest.Counter)
	until(t, "-1 delete", func() string {
		described, err := admin.DescribeConfigs(t.Context(), []kafka.ConfigResource{{Type: kafka.ResourceTopic, Name: name}})
		require.NoError(t, err)
		return described[0].Config["retention.ms"].Value + " " + described[0].Config["cleanup.policy"].Value
	})
}

func TestKafkasOwnToolShowsTheLag(t *testing.T) {
	in := apptest.New(t, apptest.Full)
	table := in.Start().Declare("t", apptest.Counter)
	add(table, 1, 1)
	table.Update()
	add(table, 1, 1, 1)
	offsetEndAndLag := regexp.MustCompile(regexp.QuoteMeta(topic(table)) + `\s+0\s+2\s+5\s+3\s`)
	until(t, true, func() bool {
		output, _ := harness.RunKafkaTool(t.Context(), "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
			"--bootstrap-server", testenv.Kafka(t), "--describe", "--group", in.Namespace) // It fails until the group exists.
		return offsetEndAndLag.MatchString(output)
	})
}
