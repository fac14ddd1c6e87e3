package embedded

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
)

func TestAppendRefusesWhole(t *testing.T) {
	f := newFixture(t)
	for _, bad := range []queue.Record{{Partition: 2}, {Partition: -1}, {Partition: 1, Value: make([]byte, queue.MaxValue+1)}} {
		require.ErrorIs(t, f.Append(t.Context(), name, []queue.Record{{Value: []byte("a")}, bad}), queue.ErrNotQueued)
	}
	require.ErrorIs(t, f.Append(t.Context(), "other", []queue.Record{{}}), queue.ErrNoTopic)

	f.fill("b")
	assert.Equal(t, []string{"b"}, f.values(0, 1))
}

func TestWaitingBytesAreBounded(t *testing.T) {
	f, large := newFixture(t), make([]byte, queue.MaxValue)
	f.store.writeLock.lock()
	f.enqueue(large)
	g := f.enqueue(large)
	err := f.tryAppend(large)
	f.store.writeLock.unlock()

	require.ErrorIs(t, err, queue.ErrBusy)
	require.ErrorIs(t, err, queue.ErrNotQueued)
	require.NoError(t, g.awaitCommit(t.Context()))
	require.NoError(t, f.tryAppend(large))
	assert.EqualValues(t, 3, f.log().Partitions[0].High)
}

func TestSpansAndTrimsCutThroughBatches(t *testing.T) {
	f := newFixture(t)
	var all []string
	for _, letter := range "abcdefg" {
		all = append(all, strings.Repeat(string(letter), batchSize/4))
	}
	f.pack(all...)
	var batches int
	require.NoError(t, f.store.pool.QueryRowContext(t.Context(), `SELECT count(*) FROM batches`).Scan(&batches))
	require.Equal(t, 3, batches)

	for from := range int64(len(all)) {
		f.trim(from)
		for to := from + 1; to <= int64(len(all)); to++ {
			assert.Equal(t, all[from:to], f.values(from, to))
		}
		_, err := f.tryRead(from-1, from)
		require.ErrorIs(t, err, queue.ErrOutOfRange)
	}
	_, err := f.tryRead(6, 8)
	require.ErrorIs(t, err, queue.ErrOutOfRange)
	require.ErrorIs(t, f.Trim(t.Context(), name, 0, 8), queue.ErrOutOfRange)
}

func TestOffsetsNeverSpillIntoTheNextPartition(t *testing.T) {
	f := newFixture(t)
	f.tamper(`UPDATE partitions SET low = (1 << 44) - 2`)
	f.restart()

	f.fill("last")
	require.ErrorIs(t, f.tryAppend([]byte("one too many")), queue.ErrNotQueued)
	assert.Equal(t, []string{"last"}, f.values(maxOffset-1, maxOffset))
}

func TestPingFollowsAWriteFault(t *testing.T) {
	f := newFixture(t)
	f.configure(`PRAGMA query_only = ON`)
	require.ErrorIs(t, f.tryAppend([]byte("a")), queue.ErrNotQueued)
	require.Error(t, f.Ping(t.Context()))

	f.configure(`PRAGMA query_only = OFF`)
	require.NoError(t, f.Ping(t.Context()))
}

func TestFailedCommitIsUncertain(t *testing.T) {
	f := newFixture(t)
	// A deferred foreign key is a way to make COMMIT itself fail.
	f.configure(`
		PRAGMA foreign_keys = ON;
		CREATE TABLE orphans (topic REFERENCES topics DEFERRABLE INITIALLY DEFERRED);
		CREATE TRIGGER fault AFTER INSERT ON batches BEGIN INSERT INTO orphans VALUES ('none'); END`)
	err := f.tryAppend([]byte("a"))
	require.ErrorIs(t, err, errUncertain)
	require.NotErrorIs(t, err, queue.ErrNotQueued)

	f.configure(`DROP TRIGGER fault`)
	f.fill("b")
	assert.Equal(t, []string{"b"}, f.values(0, 1))
}
