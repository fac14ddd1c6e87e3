package queuetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/queue"
	"mergeq/test/testenv"
)

func ensureCreates(t *testing.T, q queue.Queue) {
	log := newTopic(t, q, 3).describe()
	assert.NotEmpty(t, log.ID)
	assert.Equal(t, make([]queue.Watermarks, 3), log.Partitions)
}

func ensureKeeps(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 2)
	tp.fill("a")
	before := tp.describe()

	for _, partitions := range []int{2, 1} {
		require.NoError(t, q.Ensure(t.Context(), tp.name, partitions))
		assert.Equal(t, before, tp.describe())
	}
	assert.Equal(t, []string{"a"}, values(tp.read(queue.Span{To: 1})))
}

func ensureAddsPartitions(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 1)
	tp.fill("a")
	id := tp.describe().ID

	require.NoError(t, q.Ensure(t.Context(), tp.name, 3))
	tp.append(record(2, "b"))

	log := tp.describe()
	assert.Equal(t, id, log.ID)
	assert.Equal(t, []queue.Watermarks{marks(0, 1), marks(0, 0), marks(0, 1)}, log.Partitions)
}

func ensureRaces(t *testing.T, q queue.Queue) {
	tp := topic{t: t, q: q, name: testenv.Name()}
	var callers errgroup.Group
	for range 4 {
		callers.Go(func() error {
			if err := q.Ensure(t.Context(), tp.name, 2); err != nil {
				return err
			}
			return q.Append(t.Context(), tp.name, []queue.Record{record(1, "a")})
		})
	}
	require.NoError(t, callers.Wait())
	assert.Equal(t, []queue.Watermarks{marks(0, 0), marks(0, 4)}, tp.describe().Partitions)
}

func describeInOrder(t *testing.T, q queue.Queue) {
	one, two := newTopic(t, q, 1), newTopic(t, q, 2)
	one.fill("a")

	logs := q.Describe(t.Context(), two.name, testenv.Name(), one.name)
	require.Len(t, logs, 3)
	assert.Equal(t, two.describe(), logs[0])
	require.ErrorIs(t, logs[1].Err, queue.ErrNoTopic)
	assert.Empty(t, logs[1].Partitions)
	assert.Equal(t, []queue.Watermarks{marks(0, 1)}, logs[2].Partitions)
	assert.NotEqual(t, logs[0].ID, logs[2].ID)
	assert.Empty(t, q.Describe(t.Context()))
}

func missingTopic(t *testing.T, q queue.Queue) {
	tp := topic{t: t, q: q, name: testenv.Name()}
	requireUnusable(t, tp, 0)
	assert.ErrorIs(t, q.Describe(t.Context(), tp.name)[0].Err, queue.ErrNoTopic, "only Ensure creates a topic")
}

func missingPartition(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 1)
	requireUnusable(t, tp, 1)
	assert.Equal(t, []queue.Watermarks{marks(0, 0)}, tp.describe().Partitions)
}

func requireUnusable(t *testing.T, tp topic, partition int) {
	t.Helper()
	require.Error(t, tp.q.Append(t.Context(), tp.name, []queue.Record{record(partition, "a")}), "Append")
	_, err := tp.tryRead(queue.Span{Partition: partition, To: 1})
	require.Error(t, err, "Read")
	_, err = tp.q.OffsetAt(t.Context(), tp.name, partition, time.Now())
	require.Error(t, err, "OffsetAt")
	require.Error(t, tp.q.Trim(t.Context(), tp.name, partition, 1), "Trim")
}

func mirrorChangesNothing(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 2)
	tp.fill("a", "b")
	before := tp.describe()

	q.Mirror(tp.name, []int64{2, 0})
	q.Mirror(testenv.Name(), []int64{7})

	assert.Equal(t, before, tp.describe())
	assert.Equal(t, []string{"a", "b"}, values(tp.read(queue.Span{To: 2})))
}

func pingSucceeds(t *testing.T, q queue.Queue) {
	assert.NoError(t, q.Ping(t.Context()))
}
