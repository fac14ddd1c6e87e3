package admin_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/client"
	"mergeq/queue"
	"mergeq/service/fault"
	"mergeq/service/intake"
	"mergeq/service/servicetest"
)

// writeOnce queues a record that adds one, always under the same idempotency key.
func (f fixture) writeOnce() {
	f.t.Helper()
	_, err := f.Intake.Write(f.t.Context(), f.Catalog.Cached("t"), intake.Request{Body: []byte(addOne), IdempotencyKey: "once"})
	require.NoError(f.t, err)
}

// startPurge begins a purge, and returns while that waits for other servers to notice the withdrawal.
func (f fixture) startPurge(force bool) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f.Admin.Purge(f.t.Context(), "t", force) }()
	synctest.Wait()
	return done
}

func TestABacklogKeepsATableDeclared(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.queue(1)
		servicetest.RequireFault(t, f.Admin.Withdraw(t.Context(), "t"), fault.Backlog)
		servicetest.RequireFault(t, f.Admin.Purge(t.Context(), "t", false), fault.Backlog)
		assert.NotNil(t, f.Catalog.Cached("t"))
	})
}

func TestAWithdrawalKeepsTheCheckpointKeysAndRejects(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.writeOnce()
		f.reject("x")
		require.NoError(t, f.Admin.Withdraw(t.Context(), "t"))
		_, err := f.TryWrite("t", addOne)
		servicetest.RequireFault(t, err, fault.NotFound)

		f.Declare("t", servicetest.Counter)
		f.writeOnce()
		f.Update("t")
		assert.EqualValues(t, 1, f.sum())
		assert.Equal(t, []int64{1}, f.rejectIDs())
	})
}

func TestAPurgeLeavesOnlyTheRows(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.writeOnce()
		f.reject("x")
		require.NoError(t, f.Admin.Purge(t.Context(), "t", false))
		assert.ErrorIs(t, f.in.Queue.Describe(t.Context(), "test.t")[0].Err, queue.ErrNoTopic)
		assert.EqualValues(t, 1, f.sum())

		f.Declare("t", servicetest.Counter)
		f.writeOnce()
		f.reject("y")
		assert.EqualValues(t, 2, f.sum(), "the idempotency key is forgotten")
		assert.Equal(t, []int64{2}, f.rejectIDs(), "no ID is used again")
	})
}

func TestAForcedPurgeDropsTheBacklog(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.queue(10)
		require.NoError(t, f.Admin.Purge(t.Context(), "t", true))
		assert.Zero(t, f.sum())

		f.Declare("t", servicetest.Counter)
		f.queue(1)
		f.Update("t")
		assert.EqualValues(t, 1, f.sum(), "the next table of that name is not paused")
	})
}

func TestAForcedPurgeLeavesNoPartitionPaused(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		other := f.in.Start()
		f.Declare("wide", servicetest.Counter+`, "partitions": 3`)
		f.Write("wide", addOne)
		require.NoError(t, f.Admin.Purge(t.Context(), "wide", true))

		other.Declare("wide", servicetest.Counter+`, "partitions": 4`)
		depth := other.Depth("wide")
		assert.Equal(t, client.StateOK, depth.State)
		assert.Len(t, depth.Partitions, 4)
	})
}

func TestATableDeclaredDuringAForcedPurgeKeepsItsBacklogPaused(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.queue(3)
		purged := f.startPurge(true)
		f.Declare("t", servicetest.Counter)
		assert.ErrorContains(t, <-purged, "declared again")
		assert.Equal(t, client.StatePaused, f.Depth("t").State)
		assert.Zero(t, f.sum())

		f.Resume("t")
		f.Update("t")
		assert.EqualValues(t, 3, f.sum())
	})
}

func TestAPurgeAppliesWhatAnotherServerAcceptsMeanwhile(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		other := f.in.Start()
		stale := other.Catalog.Cached("t")
		purged := f.startPurge(false)
		_, err := other.Intake.Write(t.Context(), stale, intake.Request{Body: []byte(addOne)})
		require.NoError(t, err)
		require.NoError(t, <-purged)
		assert.EqualValues(t, 1, f.sum())
	})
}

func TestAPurgeSparesATableThatIsDeclaredAgain(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		purged := f.startPurge(false)
		f.Declare("t", servicetest.Counter)
		assert.ErrorContains(t, <-purged, "declared again")
		f.queue(1)
		f.Update("t")
		assert.EqualValues(t, 1, f.sum())
	})
}
