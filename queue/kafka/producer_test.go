package kafka

import (
	"testing"
	"testing/synctest"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/queue"
)

func TestTheProducerSuitsTheLimitAndTheLoad(t *testing.T) {
	set := &producerSet{immediate: new(producerSource), lingering: new(producerSource), spread: new(producerSource), batchSize: 1_000_000}
	for i := range set.smallBatch {
		set.smallBatch[i] = new(producerSource)
	}
	for name, c := range map[string]struct {
		demand demand
		want   *producerSource
	}{
		"a lone large request":         {demand{limit: maxRecord, callers: 1, size: 1 << 20}, set.immediate},
		"some small requests":          {demand{limit: maxRecord, callers: 31, size: 100}, set.immediate},
		"many small requests":          {demand{limit: maxRecord, callers: 32, size: 100}, set.lingering},
		"some large requests":          {demand{limit: maxRecord, callers: maxInFlight + 1, size: 32 << 10}, set.lingering},
		"several partitions":           {demand{limit: maxRecord, callers: 1, spread: true}, set.spread},
		"those under a low limit":      {demand{limit: 999_999, callers: 1, spread: true}, set.smallBatch[0]},
		"an unknown limit":             {demand{limit: unknownLimit, callers: 1, size: 100}, set.immediate},
		"a low limit, under any load":  {demand{limit: 999_999, callers: 256, size: 100}, set.smallBatch[0]},
		"a limit of one small batch":   {demand{limit: 32 << 10, callers: 1, size: 100}, set.smallBatch[1]},
		"a limit below any such batch": {demand{limit: 2000, callers: 1, size: 100}, set.smallBatch[2]},
	} {
		assert.Same(t, c.want, set.choose(c.demand), name)
	}
}

func TestARequestOfOnePartitionFollowsARecentOneOfSeveral(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var writer topicWriter
		assert.False(t, writer.shouldSpread(1))
		assert.True(t, writer.shouldSpread(2))
		time.Sleep(spreadMemory / 2)
		assert.True(t, writer.shouldSpread(1))
		time.Sleep(spreadMemory / 2)
		assert.False(t, writer.shouldSpread(1))
	})
}

// spreadPartitions gives every client of the spread producer a partition, and some of them two.
const spreadPartitions = spreadClients + 2

// ensureSpread makes a topic of spreadPartitions.
func (c cluster) ensureSpread(t *testing.T, q *Queue) string {
	t.Helper()
	topic := c.name(t)
	require.NoError(t, q.Ensure(t.Context(), topic, spreadPartitions))
	return topic
}

// spreadFrom returns a record for each of spreadPartitions, starting with the given one.
func spreadFrom(first int, value string) []queue.Record {
	records := make([]queue.Record, spreadPartitions)
	for i := range records {
		records[i] = queue.Record{Partition: (first + i) % spreadPartitions, Value: []byte(value)}
	}
	return records
}

// readPartitions returns all the records of each partition.
func readPartitions(t *testing.T, q *Queue, topic string) [][]queue.Record {
	t.Helper()
	var spans []queue.Span
	for partition, marks := range describe(t, q, topic).Partitions {
		spans = append(spans, queue.Span{Partition: partition, To: marks.High})
	}
	records := make([][]queue.Record, len(spans))
	require.NoError(t, q.Read(t.Context(), topic, spans, func(record queue.Record) error {
		records[record.Partition] = append(records[record.Partition], record)
		return nil
	}))
	return records
}

// An update remembers only a few missing sequence numbers, and would take a record that came too late for a copy.
func TestSpreadRecordsAreStoredInTheOrderOfTheirSequenceNumbers(t *testing.T) {
	const callers, requests = 16, 20
	c := shared(t)
	q := c.open(t)
	topic := c.ensureSpread(t, q)
	var appends errgroup.Group
	for caller := range callers {
		appends.Go(func() error {
			for range requests {
				if err := q.Append(t.Context(), topic, spreadFrom(caller, "a")); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, appends.Wait())

	for partition, records := range readPartitions(t, q, topic) {
		require.Len(t, records, callers*requests)
		for i, record := range records {
			require.EqualValues(t, i+1, record.Sequence, "partition %d", partition)
		}
	}
	assertBuffersAreFree(t, q, topic)
}

func TestAFatalErrorOfOneClientReplacesTheWholeProducer(t *testing.T) {
	c := shared(t)
	q := c.open(t)
	topic := c.ensureSpread(t, q)
	broken, err := q.producers.spread.acquire()
	require.NoError(t, err)
	const lastClient = spreadClients - 1
	broken.clientOf(lastClient).TestFatalError(rdkafka.ErrOutOfOrderSequenceNumber, "planted")

	// These two requests took the producer before it was retired.
	deliver := func(records []queue.Record) error {
		request := &appendRequest{records: records}
		<-q.topic(topic).writer.add(broken, request, reservation{}).done
		return request.outcome()
	}
	assert.ErrorIs(t, deliver(spreadFrom(lastClient, "refused")), queue.ErrNotQueued)
	err = deliver(spreadFrom(0, "in part"))
	assert.Error(t, err)
	assert.NotErrorIs(t, err, queue.ErrNotQueued, "the other clients stored their records")
	broken.release()

	eventually(t, func(c *assert.CollectT) {
		for _, client := range broken.clients {
			assert.True(c, client.IsClosed())
		}
	})
	require.NoError(t, q.Append(t.Context(), topic, spreadFrom(0, "after")))
	for partition, records := range readPartitions(t, q, topic) {
		want := []string{"after"}
		if partition < lastClient {
			want = []string{"in part", "after"}
		}
		var values []string
		for _, record := range records {
			values = append(values, string(record.Value))
		}
		assert.Equal(t, want, values, "partition %d", partition)
	}
}
