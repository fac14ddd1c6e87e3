package queuetest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
)

func trimExact(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 2)
	tp.fill("a", "b", "c", "d")
	tp.append(record(1, "x"))

	tp.trim(2)

	assert.Equal(t, []queue.Watermarks{marks(2, 4), marks(0, 1)}, tp.describe().Partitions)
	assert.Equal(t, []string{"c", "d"}, values(tp.read(queue.Span{From: 2, To: 4})))
	assert.Equal(t, []string{"x"}, values(tp.read(queue.Span{Partition: 1, To: 1})))

	records, err := tp.tryRead(queue.Span{From: 1, To: 4})
	require.ErrorIs(t, err, queue.ErrOutOfRange)
	assert.Empty(t, records)
}

func trimNeverGoesBack(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 1)
	tp.fill("a", "b", "c")

	// Kafka's own API reads -1 as "everything".
	for _, before := range []int64{2, 2, 1, 0, -1} {
		tp.trim(before)
		assert.Equal(t, marks(2, 3), tp.describe().Partitions[0], "before %d", before)
	}
}

func trimEverything(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 1)
	tp.fill("a", "b")
	id := tp.describe().ID

	tp.trim(2)
	assert.Equal(t, marks(2, 2), tp.describe().Partitions[0])
	assert.Empty(t, tp.read(queue.Span{From: 2, To: 2}))

	tp.fill("c")
	assert.Equal(t, id, tp.describe().ID)
	assert.Equal(t, []string{"c"}, values(tp.read(queue.Span{From: 2, To: 3})))
}
