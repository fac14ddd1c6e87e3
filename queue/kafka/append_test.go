package kafka

import (
	"errors"
	"testing"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/testenv"
)

func TestFatalProducerIsReplaced(t *testing.T) {
	c := shared(t)
	q := c.open(t)
	topic := c.ensure(t, q)
	fill(t, q, topic, "before")

	broken, err := q.producers.immediate.acquire()
	require.NoError(t, err)
	broken.clients[0].TestFatalError(rdkafka.ErrOutOfOrderSequenceNumber, "planted")
	broken.release()

	eventually(t, func(c *assert.CollectT) {
		if err := q.Append(t.Context(), topic, one("after")); !assert.NoError(c, err) {
			assert.ErrorIs(t, err, queue.ErrNotQueued)
		}
	})
	assert.Equal(t, []string{"before", "after"}, read(t, q, topic, 0, describe(t, q, topic).Partitions[0].High))
	eventually(t, func(c *assert.CollectT) { assert.True(c, broken.clients[0].IsClosed()) })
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
	assertBuffersAreFree(t, q, topic)

	err := q.Append(t.Context(), testenv.Name(), one("a"))
	assert.ErrorIs(t, err, queue.ErrNotQueued)
	assert.ErrorIs(t, err, queue.ErrNoTopic)
}

// These bytes are stored formats.
const (
	senderAndSequence = "\x00\x00\x00\x00\x00\x00\x00\x07" + "\x00\x00\x00\x00\x00\x00\x01\x00"
	hashOfNoValue     = "\x2d\x06\x80\x05\x38\xd3\x94\xc2"
	format1Key        = "\x00mergeq" + senderAndSequence
	format2Key        = "\x02mergeq" + senderAndSequence + "\x80\x00\x00\x00\x00\x00\x00\x20" + hashOfNoValue
)

func TestTheKeyCarriesWhatIsKnownOfARequest(t *testing.T) {
	for request, record := range map[string]queue.Record{
		"":       {},
		" k":     {IdempotencyKey: "k"},
		"d  k k": {IdempotencyKey: " k k", Digest: "d"},
	} {
		record.Producer, record.Sequence, record.ProducerTime = 7, 256, true
		assert.Equal(t, record, toRecord(&rdkafka.Message{Key: []byte(format1Key + request)}))

		record.Revision = 1<<63 | ' '
		message := toMessage("topic", &record, 7, 256)
		assert.Equal(t, format2Key+request, string(message.Key))
		assert.Equal(t, record, toRecord(&message))
	}
}

func TestAKeyThatIsTooShortIsAnotherProducers(t *testing.T) {
	for _, whole := range []string{format1Key, format2Key} {
		key := []byte(whole[:len(whole)-1])
		assert.Equal(t, queue.Record{Key: key, ProducerTime: true}, toRecord(&rdkafka.Message{Key: key}))
	}
}

func TestAnotherProducerGivesItsIdempotencyKeyInAHeader(t *testing.T) {
	record := toRecord(&rdkafka.Message{Key: []byte("theirs"), Headers: []rdkafka.Header{{Key: "idempotency-key", Value: []byte("k")}}})
	assert.Equal(t, queue.Record{Key: []byte("theirs"), IdempotencyKey: "k", ProducerTime: true}, record)
}

func TestARequestIsNotQueuedOnlyIfNoRecordCanHaveBeenStored(t *testing.T) {
	tooLarge := rdkafka.NewError(rdkafka.ErrMsgSizeTooLarge, "too large", false)
	for name, c := range map[string]struct {
		// reports has the result of each record that the producer took.
		reports    []error
		produceErr error
		notQueued  bool
	}{
		"the producer took none":    {produceErr: queue.ErrBusy, notQueued: true},
		"the producer took some":    {reports: []error{nil}, produceErr: queue.ErrBusy},
		"all were too large":        {reports: []error{tooLarge, tooLarge}, notQueued: true},
		"one of two was too large":  {reports: []error{tooLarge, nil}},
		"a report is still missing": {reports: []error{tooLarge, errNoReport}},
	} {
		request := &appendRequest{offsets: make([]int64, len(c.reports)), produceErr: c.produceErr}
		for i, err := range c.reports {
			(&delivery{request: request, index: i}).complete(unknownOffset, err)
		}
		err := request.outcome()
		require.Error(t, err, name)
		assert.Equal(t, c.notQueued, errors.Is(err, queue.ErrNotQueued), name)
	}
}
