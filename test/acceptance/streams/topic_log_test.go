package streams_test

// These tests read foreign logs whose offsets do not all hold a record that can be read.

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/apptest"
)

// A theirProducer writes to the first partition of another team's topic.
type theirProducer struct {
	*kafka.Producer
	topic theirTopic
}

func (topic theirTopic) producer(config kafka.ConfigMap) theirProducer {
	config["bootstrap.servers"] = topic.brokers
	config["log_level"] = 0
	producer, err := kafka.NewProducer(&config)
	require.NoError(topic.t, err)
	topic.t.Cleanup(producer.Close)
	_, err = producer.GetMetadata(&topic.name, false, 30_000)
	require.NoError(topic.t, err)
	return theirProducer{Producer: producer, topic: topic}
}

func (topic theirTopic) transactional(id string) theirProducer {
	producer := topic.producer(kafka.ConfigMap{"transactional.id": topic.name + id})
	require.NoError(topic.t, producer.InitTransactions(topic.t.Context()))
	return producer
}

func (p theirProducer) send(key, value string) {
	delivered := make(chan kafka.Event, 1)
	message := &kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &p.topic.name}, Key: []byte(key), Value: []byte(value)}
	require.NoError(p.topic.t, p.Produce(message, delivered))
	require.NoError(p.topic.t, (<-delivered).(*kafka.Message).TopicPartition.Error)
}

// begin opens a transaction with some events in it.
func (p theirProducer) begin(ids ...int) {
	require.NoError(p.topic.t, p.BeginTransaction())
	for _, id := range ids {
		p.send("k", eventWorth(id))
	}
}

func (p theirProducer) commit() { require.NoError(p.topic.t, p.CommitTransaction(p.topic.t.Context())) }
func (p theirProducer) abort()  { require.NoError(p.topic.t, p.AbortTransaction(p.topic.t.Context())) }

// eventWorth returns an event whose n is its id, so that a sum of powers of two shows which ones counted.
func eventWorth(id int) string { return fmt.Sprintf(`{"id": %d, "subject": "x", "n": %[1]d}`, id) }

func totalOf(sum int) string { return fmt.Sprintf(`[{"who": "x", "total": %d}]`, sum) }

// awaitStable waits for the markers of transactions, which a broker writes after it has answered.
func (topic theirTopic) awaitStable(q queue.Queue, offset int64) {
	require.Eventually(topic.t, func() bool {
		log := q.Describe(topic.t.Context(), topic.name)[0]
		return log.Err == nil && log.Partitions[0].Stable == offset
	}, time.Minute, 20*time.Millisecond)
}

func TestAbortedTransactionsReachNoTable(t *testing.T) {
	in := apptest.New(t, apptest.Full)
	server := in.Start()
	topic := newTheirTopic(t, 1, nil)
	first, second := topic.transactional("1"), topic.transactional("2")
	stream := server.DeclareStream("s", topic.with(`, "id": "id"`))
	sums := server.Declare("a", sumsBySubject)

	// The log starts and ends with aborted records, and one of their ids comes again.
	first.begin(1, 2)
	first.abort()
	first.begin(2, 4, 4)
	first.commit()
	first.begin(8)
	first.abort()
	topic.awaitStable(in.Queue, 9)
	require.EqualValues(t, 1, stream.Update().Get("duplicates").Int())
	require.JSONEq(t, totalOf(2+4), sums.Rows())
	require.Zero(t, stream.Get("/depth").Get("depth").Int())

	// An open transaction holds back a later one, but not a fill.
	first.begin(16)
	second.begin(32)
	second.commit()
	filled := server.Declare("b", apptest.With(sumsBySubject, `"start": "earliest"`))
	stream.Update()
	require.JSONEq(t, totalOf(2+4), sums.Rows())
	require.JSONEq(t, totalOf(2+4), filled.Rows())

	first.abort()
	topic.awaitStable(in.Queue, 13)
	// This fill has only an aborted record and a marker to read.
	late := server.Declare("c", apptest.With(sumsBySubject, `"start": "7"`))
	stream.Update()
	require.JSONEq(t, totalOf(2+4+32), sums.Rows())
	require.JSONEq(t, totalOf(2+4+32), filled.Rows())
	require.JSONEq(t, totalOf(32), late.Rows())
	require.Zero(t, stream.Get("/depth").Get("depth").Int())
}

func TestACompactedTopicIsReadAndFilledFrom(t *testing.T) {
	in := apptest.New(t, apptest.Full)
	server := in.Start()
	topic := newTheirTopic(t, 1, map[string]string{"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"})
	producer := topic.producer(kafka.ConfigMap{})
	stream := server.DeclareStream("s", topic.with(`, "id": "id"`))
	sums := server.Declare("a", sumsBySubject)

	// Each record of the key "k" but the last is compacted away: the first, a reject, the last applied, and one never read.
	producer.send("k", eventWorth(1))
	producer.send("kept", eventWorth(2))
	producer.send("copy", eventWorth(2))
	producer.send("k", "not JSON")
	producer.send("k", eventWorth(4))
	stream.Update()
	require.JSONEq(t, totalOf(1+2+4), sums.Rows())
	producer.send("k", eventWorth(8))
	producer.send("k", eventWorth(16))

	// The cleaner leaves the newest segment alone, so copies of one event keep starting another.
	require.Eventually(t, func() bool {
		producer.send("filler", eventWorth(0))
		var offsets []int64
		err := in.Queue.Read(t.Context(), topic.name, []queue.Span{{To: 7}}, func(record queue.Record) error {
			offsets = append(offsets, record.Offset)
			return nil
		})
		return err == nil && len(offsets) == 3
	}, 2*time.Minute, time.Second)
	compacts, err := in.Queue.Compacts(t.Context(), topic.name)
	require.NoError(t, err)
	require.True(t, compacts)

	filled := server.Table("b")
	fromEarliest := apptest.With(sumsBySubject, `"start": "earliest"`)
	require.Equal(t, "needs_force", filled.Do(409, "PUT", "", fromEarliest).Get("code").String())
	filled.Do(201, "PUT", "?force=true", fromEarliest)
	producer.send("again", eventWorth(1))
	stream.Update()
	require.JSONEq(t, totalOf(1+2+4+16), sums.Rows(), "an id outlasts its record")
	require.JSONEq(t, totalOf(2+16), filled.Rows())
	require.Zero(t, stream.Get("/depth").Get("depth").Int())

	// A replay starts and stops at offsets that hold nothing.
	stream.Do(200, "POST", "/seek", `{"to": "4", "force": true}`)
	stream.Update()
	require.JSONEq(t, totalOf(2+16+16), filled.Rows())
}

func TestABatchThatExpandsTooFarStopsTheStreamUntilASeek(t *testing.T) {
	server := apptest.New(t, apptest.Full).Start()
	topic := newTheirTopic(t, 1, nil)
	producer := topic.producer(kafka.ConfigMap{"compression.type": "zstd", "message.max.bytes": 200 << 20})
	stream := server.DeclareStream("s", topic.with(""))
	sums := server.Declare("a", sumsBySubject)
	producer.send("k", eventWorth(1)+strings.Repeat(" ", 5<<20))
	stream.Update()
	require.JSONEq(t, totalOf(1), sums.Rows())

	producer.send("k", eventWorth(2)+strings.Repeat(" ", 101_000_000))
	producer.send("k", eventWorth(4))
	reply, err := server.Try("POST", stream.Path("/update"), "")
	require.NoError(t, err)
	require.Contains(t, reply.Body, "limit of 100 MB")
	require.Contains(t, reply.Body, "partition 0, offsets 1 to 3")

	stream.Do(200, "POST", "/seek", `{"to": "2", "force": true}`)
	stream.Update()
	require.JSONEq(t, totalOf(1+4), sums.Rows())
}
