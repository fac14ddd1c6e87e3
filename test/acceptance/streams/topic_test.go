package streams_test

import (
	"context"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
	"mergeq/test/harness/kafkaadmin"
	"mergeq/test/testenv"
)

// A theirTopic is another team's topic, which is removed after the test.
type theirTopic struct {
	t             *testing.T
	brokers, name string
}

func newTheirTopic(t *testing.T, partitions int, config map[string]string) theirTopic {
	team := testenv.Name()
	topic := theirTopic{t: t, brokers: testenv.Kafka(t), name: team + ".events"}
	t.Cleanup(func() { require.NoError(t, kafkaadmin.DeleteTopics(context.Background(), topic.brokers, team)) })
	topic.administer(func(admin *kafka.AdminClient) error {
		_, err := admin.CreateTopics(t.Context(), []kafka.TopicSpecification{{Topic: topic.name, NumPartitions: partitions, Config: config}})
		return err
	})
	return topic
}

func (topic theirTopic) administer(use func(*kafka.AdminClient) error) {
	require.NoError(topic.t, kafkaadmin.With(topic.brokers, use))
}

// kcat produces a record for each line.
func (topic theirTopic) kcat(lines string, flags ...string) {
	arguments := append([]string{"-P", "-b", topic.brokers, "-t", topic.name}, flags...)
	kcat := exec.CommandContext(topic.t.Context(), testenv.Program(topic.t, "kcat"), arguments...)
	kcat.Stdin = strings.NewReader(lines)
	output, err := kcat.CombinedOutput()
	require.NoError(topic.t, err, "%s", output)
}

// produceAt produces a record with the producer's own time, which kcat cannot set.
func (topic theirTopic) produceAt(at time.Time, value string) {
	producer, err := kafka.NewProducer(&kafka.ConfigMap{"bootstrap.servers": topic.brokers, "log_level": 0})
	require.NoError(topic.t, err)
	defer producer.Close()
	delivered := make(chan kafka.Event, 1)
	message := &kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &topic.name}, Value: []byte(value), Timestamp: at}
	require.NoError(topic.t, producer.Produce(message, delivered))
	require.NoError(topic.t, (<-delivered).(*kafka.Message).TopicPartition.Error)
}

func (topic theirTopic) settings() map[string]string {
	settings := map[string]string{}
	topic.administer(func(admin *kafka.AdminClient) error {
		results, err := admin.DescribeConfigs(topic.t.Context(), []kafka.ConfigResource{{Type: kafka.ResourceTopic, Name: topic.name}})
		for _, result := range results {
			for name, entry := range result.Config {
				settings[name] = entry.Value
			}
		}
		return err
	})
	return settings
}

func (topic theirTopic) with(fields string) string {
	return `{"topic": "` + topic.name + `"` + fields + `}`
}

func TestAForeignTopicIsReadAndNeverChanged(t *testing.T) {
	in := apptest.New(t, apptest.Full)
	server := in.Start()
	topic := newTheirTopic(t, 2, map[string]string{"retention.ms": "3600000", "cleanup.policy": "compact,delete"})
	topic.kcat("k|"+`{"id": 1, "subject": "x", "n": 1}`+"\nk|not JSON\ngone|\n", "-p", "0", "-K", "|", "-Z")
	before := topic.settings()

	stream := server.DeclareStream("s", topic.with(`, "id": "id", "keep_applied": "0s"`))
	sums := server.Declare("a", sumsBySubject)
	// This key has the form of one of mergeq's own, with a revision that was never declared.
	ourKey := "\x02mergeq" + strings.Repeat("r", 32)
	topic.kcat(`{"id": 1, "subject": "x", "n": 1}`+"\n"+`{"id": 2, "subject": "x", "n": 2}`, "-p", "1", "-k", ourKey)
	topic.kcat(`{"id": 3, "subject": "x", "n": 4}`, "-p", "1", "-k", "k", "-X", "transactional.id="+topic.name)
	require.Eventually(t, func() bool {
		stream.Update()
		return stream.Get("/depth").Get("depth").Raw == "0" && sums.Rows() == `[{"who":"x","total":7}]`
	}, 20*time.Second, 100*time.Millisecond)
	require.JSONEq(t, `["not JSON"]`, stream.Get("/rejects").Get("rejects.#.write").Raw)

	topic.administer(func(admin *kafka.AdminClient) error {
		_, err := admin.CreatePartitions(t.Context(), []kafka.PartitionsSpecification{{Topic: topic.name, IncreaseTo: 3}})
		return err
	})
	require.Eventually(t, func() bool { return stream.Get("/depth").Get("partitions.#").Int() == 3 }, 20*time.Second, 100*time.Millisecond)
	topic.kcat(`{"id": 4, "subject": "x", "n": 8}`, "-p", "2", "-k", "k")
	stream.Update()
	require.JSONEq(t, `[{"who": "x", "total": 15}]`, sums.Rows())

	require.Equal(t, "foreign_topic", stream.Do(409, "POST", "/writes", `{"id": 9}`).Get("code").Str)
	require.Equal(t, "foreign_topic", stream.Do(409, "POST", "/trim", "").Get("code").Str)
	sums.Do(204, "DELETE", "", "")
	topic.kcat(`{"id": 5}`, "-p", "2", "-k", "k")
	stream.Do(204, "DELETE", "", "")
	require.JSONEq(t, `[]`, server.Do(200, "GET", "/v1/depth", "").Get("tables").Raw)
	stream.Do(204, "DELETE", "?purge=true", "")

	require.Equal(t, before, topic.settings())
	log := in.Queue.Describe(t.Context(), topic.name)[0]
	require.NoError(t, log.Err)
	require.Equal(t, []int64{0, 3}, []int64{log.Partitions[0].Low, log.Partitions[0].High})
}

func TestAForeignTopicMustSuitItsStream(t *testing.T) {
	embedded := apptest.New(t, apptest.Embedded).Start()
	require.Contains(t, embedded.Stream("s").Do(422, "PUT", "", `{"topic": "theirs"}`).Body, "Kafka")

	in := apptest.New(t, apptest.Full)
	server := in.Start()
	server.Declare("own", apptest.Counter)
	require.Contains(t, server.Stream("s").Do(422, "PUT", "", `{"topic": "`+in.Namespace+`.own"}`).Body, "namespace")
	require.Contains(t, server.Stream("s").Do(422, "PUT", "", `{"topic": "`+testenv.Name()+`"}`).Body, "does not exist")

	const stamped = `{"key": ["k"], "columns": [{"name": "k", "type": "text"}, {"name": "at", "type": "timestamp", "from": "$queued_at"}]}`
	server.DeclareStream("s", newTheirTopic(t, 1, nil).with(""))
	require.Contains(t, server.Table("a").Do(422, "PUT", "", apptest.With(stamped, `"stream": "s"`)).Body, "LogAppendTime")

	// The topic has a record from before it took the broker's times.
	topic := newTheirTopic(t, 1, nil)
	topic.produceAt(time.Now().Add(-time.Hour), `{"k": "early"}`)
	topic.administer(func(admin *kafka.AdminClient) error {
		setting := kafka.ConfigEntry{Name: "message.timestamp.type", Value: "LogAppendTime", IncrementalOperation: kafka.AlterConfigOpTypeSet}
		resource := kafka.ConfigResource{Type: kafka.ResourceTopic, Name: topic.name, Config: []kafka.ConfigEntry{setting}}
		_, err := admin.IncrementalAlterConfigs(t.Context(), []kafka.ConfigResource{resource})
		return err
	})
	require.Eventually(t, func() bool { return topic.settings()["message.timestamp.type"] == "LogAppendTime" }, 10*time.Second, 50*time.Millisecond)
	topic.kcat(`{"k": "late"}`)
	stream := server.DeclareStream("timed", topic.with(""))
	table := server.Declare("a", apptest.With(stamped, `"stream": "timed"`))
	require.EqualValues(t, 1, stream.Update().Get("rejected").Int())
	require.JSONEq(t, `["late"]`, table.Get("/rows").Get("rows.#.k").Raw)
}

func TestAForeignTopicStartsWhereAskedAndExpiresAsAGap(t *testing.T) {
	in := apptest.New(t, apptest.Full)
	server := in.Start()
	topic := newTheirTopic(t, 1, nil)
	topic.kcat(`{"subject": "x", "n": 1}`)
	stream := server.DeclareStream("s", topic.with(`, "start": "latest"`))
	sums := server.Declare("a", sumsBySubject)
	topic.kcat(`{"subject": "x", "n": 2}`)
	stream.Do(200, "PUT", "", topic.with(`, "start": "latest"`))
	stream.Update()
	require.JSONEq(t, `[{"who": "x", "total": 2}]`, sums.Rows())

	topic.kcat(`{"subject": "x", "n": 4}`)
	require.NoError(t, in.Queue.Trim(t.Context(), topic.name, 0, 3))
	require.Equal(t, "expired", stream.Do(409, "POST", "/update", "").Get("gap.cause").Str)

	require.NoError(t, in.Queue.Delete(t.Context(), topic.name))
	reply, err := server.Try("POST", stream.Path("/update"), "")
	require.NoError(t, err)
	require.Equal(t, 409, reply.Status, reply.Body)
	require.Error(t, in.Queue.Describe(t.Context(), topic.name)[0].Err, "the topic must not be made again")
}

func TestAProducersClockDoesNotBreakTheDedupWindow(t *testing.T) {
	server := apptest.New(t, apptest.Full).Start()
	topic := newTheirTopic(t, 1, map[string]string{"retention.ms": "-1", "message.timestamp.after.max.ms": "9223372036854775807"})
	stream := server.DeclareStream("s", topic.with(`, "id": "id"`))
	sums := server.Declare("a", sumsBySubject)
	for _, years := range []int{0, 70, -50, 0} {
		topic.produceAt(time.Now().AddDate(years, 0, 0), `{"id": 1, "subject": "x", "n": 1}`)
		stream.Update()
	}
	require.JSONEq(t, `[{"who": "x", "total": 1}]`, sums.Rows())
}

func TestSpellingsInAForeignTopicsPartitionsMeetInOneRow(t *testing.T) {
	in := apptest.New(t, apptest.FullMySQL)
	in.Exec("CREATE TABLE words (k varchar(40) COLLATE utf8mb4_0900_ai_ci PRIMARY KEY, n int, a int)")
	server := in.Start()
	topic := newTheirTopic(t, 2, nil)
	topic.kcat(`{"k": "Café", "n": 1, "a": 1}`, "-p", "0")
	topic.kcat(`{"k": "CAFE", "n": 2, "a": 2}`, "-p", "1")
	stream := server.DeclareStream("s", topic.with(""))

	words := server.Table("words")
	sums := words.Do(201, "PUT", "", `{"stream": "s", "columns": [{"name": "n", "merge": "sum"}]}`)
	require.Empty(t, sums.Get("warnings").Array(), "a sum needs no order")
	stream.Update()
	require.JSONEq(t, `[3]`, words.Get("/rows").Get("rows.#.n").Raw)

	in.Exec("CREATE TABLE latest LIKE words")
	latest := server.Table("latest").Do(201, "PUT", "", `{"stream": "s", "columns": [{"name": "a"}]}`)
	require.Contains(t, latest.Get("warnings.0").String(), "all spellings of a key to one partition")
}
