package queuetest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/testenv"
)

func deleteRemoves(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 2)
	other := newTopic(t, q, 1)
	tp.fill("a")
	other.fill("kept")
	tp.read(queue.Span{To: 1})

	tp.delete()

	require.ErrorIs(t, q.Describe(t.Context(), tp.name)[0].Err, queue.ErrNoTopic)
	err := q.Append(t.Context(), tp.name, []queue.Record{record(0, "b")})
	require.ErrorIs(t, err, queue.ErrNoTopic)
	require.ErrorIs(t, err, queue.ErrNotQueued)
	requireUnusable(t, tp, 0)
	require.NoError(t, q.Erase(t.Context()))
	other.fill("too")
	assert.Equal(t, []string{"kept", "too"}, values(other.read(queue.Span{To: 2})))
}

func deleteMissing(t *testing.T, q queue.Queue) {
	topic{t: t, q: q, name: testenv.Name()}.delete()
}

func deleteThenEnsure(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 2)
	tp.fill("a", "b")
	tp.read(queue.Span{To: 2})
	old := tp.describe()

	tp.delete()
	require.NoError(t, q.Ensure(t.Context(), tp.name, 1))
	tp.fill("c")
	require.NoError(t, q.Erase(t.Context()))

	log := tp.describe()
	assert.NotEqual(t, old.ID, log.ID)
	assert.Equal(t, []queue.Watermarks{marks(0, 1)}, log.Partitions)
	assert.Equal(t, []string{"c"}, values(tp.read(queue.Span{To: 1})))
}

func (tp topic) delete() {
	tp.t.Helper()
	require.NoError(tp.t, tp.q.Delete(tp.t.Context(), tp.name))
}
