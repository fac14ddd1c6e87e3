package kafka

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/queue"
)

func TestLimitHoldsOnAServerThatDidNotMakeTheTopic(t *testing.T) {
	c := shared(t)
	topic, q := c.limited(t, 100_000), c.open(t)
	const largest = 100_000 - framing - requestAt - 1

	err := q.Append(t.Context(), topic, sized(10, largest+1))
	requireTooLarge(t, err)
	assert.ErrorContains(t, err, "over the limit of 100000")
	assert.Equal(t, []queue.Watermarks{{}, {}}, describe(t, q, topic).Partitions)
	require.NoError(t, q.Append(t.Context(), topic, sized(10, largest)))
}

func TestRecordsThatEachFitAreNotRefusedTogether(t *testing.T) {
	c := shared(t)
	q := c.open(t)
	for _, limit := range []int{2000, 100_000, 600_000} {
		topic := c.limited(t, limit)
		var appends errgroup.Group
		for range 20 {
			appends.Go(func() error { return q.Append(t.Context(), topic, sized(limit/4)) })
		}
		require.NoError(t, appends.Wait(), "limit %d", limit)
		assert.EqualValues(t, 20, describe(t, q, topic).Partitions[0].High)
	}
}

func TestLimitChangedFromOutside(t *testing.T) {
	c := shared(t)
	q := c.open(t)
	topic := c.ensure(t, q)

	c.set(t, topic, limitSetting, "100000")
	requireTooLarge(t, q.Append(t.Context(), topic, sized(200_000)))
	fill(t, q, topic, "a")
	assert.Equal(t, []queue.Watermarks{{Stable: 1, High: 1}}, describe(t, q, topic).Partitions)

	c.set(t, topic, limitSetting, "300000")
	eventually(t, func(c *assert.CollectT) { assert.NoError(c, q.Append(t.Context(), topic, sized(200_000))) })
}

func TestLimitLoweredUnderOnePartitionOfARequest(t *testing.T) {
	c := shared(t)
	topic, q := c.limited(t, 2<<20), c.open(t)
	fill(t, q, topic, "a")
	c.set(t, topic, limitSetting, "100000")

	err := q.Append(t.Context(), topic, sized(10, 200_000))
	require.Error(t, err)
	assert.NotErrorIs(t, err, queue.ErrNotQueued, "the small record was stored")
	requireTooLarge(t, q.Append(t.Context(), topic, sized(10, 200_000)))
	assert.Equal(t, []queue.Watermarks{{Stable: 2, High: 2}, {}}, describe(t, q, topic).Partitions)
}

func TestLimitOfATopicMadeAgain(t *testing.T) {
	c := shared(t)
	q := c.open(t)
	topic := c.ensure(t, q)
	c.delete(t, topic)
	require.NoError(t, c.open(t).Ensure(t.Context(), topic, 2))
	c.set(t, topic, limitSetting, "100000")
	describe(t, q, topic)

	requireTooLarge(t, q.Append(t.Context(), topic, sized(10, 200_000)))
	assert.Equal(t, []queue.Watermarks{{}, {}}, describe(t, q, topic).Partitions)
}

func TestFailedReadKeepsTheLimit(t *testing.T) {
	c := shared(t)
	q := c.open(t)
	missing := q.topic(c.name(t))
	missing.cacheLimit(100_000)
	assert.Equal(t, 100_000, q.readRecordLimit(missing))
}

func TestUnreportedLimit(t *testing.T) {
	c := shared(t)
	topic := c.limited(t, 1<<20)
	q := open(t, Config{Brokers: c.slow(t, 0, limitSetting).address})

	requireTooLarge(t, q.Append(t.Context(), topic, sized(10, 2<<20)))
	assert.Equal(t, []queue.Watermarks{{}, {}}, describe(t, q, topic).Partitions)

	fill(t, q, topic, "a")
	records := sized(10, 900_000)
	require.NoError(t, q.Append(t.Context(), topic, records))
	assert.Equal(t, []int64{1, 0}, []int64{records[0].Offset, records[1].Offset})
}

// limited makes a topic of two partitions, whose limit an operator has lowered.
func (c cluster) limited(t *testing.T, limit int) string {
	t.Helper()
	topic := c.name(t)
	require.NoError(t, c.open(t).Ensure(t.Context(), topic, 2))
	c.set(t, topic, limitSetting, strconv.Itoa(limit))
	return topic
}

// set changes a topic's setting as an operator would, and waits until it shows.
func (c cluster) set(t *testing.T, topic, name, value string) {
	t.Helper()
	values := map[string]string{name: value}
	require.NoError(t, (&admin{client: c.admin}).alterTopic(t.Context(), topic, values))
	c.assertSettings(t, topic, values)
}

// sized returns a record of each size, for partitions 0, 1 and so on.
func sized(sizes ...int) []queue.Record {
	var records []queue.Record
	for partition, size := range sizes {
		records = append(records, queue.Record{Partition: partition, Value: make([]byte, size)})
	}
	return records
}

func requireTooLarge(t *testing.T, err error) {
	t.Helper()
	require.ErrorIs(t, err, queue.ErrTooLarge)
	require.ErrorIs(t, err, queue.ErrNotQueued)
}
