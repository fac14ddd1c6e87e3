package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/offsetstore"
	"mergeq/offsetstore/memory"
	"mergeq/service/checkpoint"
	"mergeq/service/servicetest"
)

// A flakyStore refuses to store offsets while err is set.
type flakyStore struct {
	offsetstore.Store
	err error
}

func (s *flakyStore) SetProgress(ctx context.Context, name string, progress offsetstore.Progress) error {
	if s.err != nil {
		return s.err
	}
	return s.Store.SetProgress(ctx, name, progress)
}

// A fixture has the stream t, and an offset store that no background work repairs.
type fixture struct {
	t         *testing.T
	locker    *checkpoint.Locker
	publisher *checkpoint.Publisher
	store     *flakyStore
	guardErr  error
}

func newFixture(t *testing.T) *fixture {
	in := servicetest.New(t)
	server := in.Start()
	server.Declare("t", servicetest.Counter)
	log := slog.New(slog.DiscardHandler)
	f := &fixture{t: t, store: &flakyStore{Store: memory.New()}}
	f.publisher = checkpoint.NewPublisher(checkpoint.PublisherConfig{
		DB: server.DB, Offsets: f.store, Queue: in.Queue, Catalog: server.Catalog, Log: log,
	})
	f.locker = checkpoint.NewLocker(checkpoint.LockerConfig{
		DB: server.DB, Catalog: server.Catalog, Publisher: f.publisher, Guard: func() error { return f.guardErr }, Log: log,
	})
	return f
}

// addOne moves the offset by one in a transaction whose body then returns result.
func (f *fixture) addOne(result error) error {
	return f.locker.Transact(f.t.Context(), "t", func(_ context.Context, tx *database.Tx) error {
		tx.Checkpoint.Partitions[0].Offset++
		return result
	})
}

func (f *fixture) offsetIn(get func(context.Context, ...string) ([]offsetstore.State, error)) int64 {
	states, err := get(f.t.Context(), "t")
	require.NoError(f.t, err)
	return states[0].Progress.Partitions[0].Offset
}

func TestOnlyACommitIsPublished(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.addOne(nil))
	require.NoError(t, f.addOne(checkpoint.ErrRollBack))
	require.ErrorIs(t, f.addOne(assert.AnError), assert.AnError)
	f.guardErr = errors.New("not this server's queue")
	require.ErrorIs(t, f.addOne(nil), f.guardErr)

	assert.EqualValues(t, 1, f.offsetIn(f.store.Get))
}

func TestTheCheckpointStandsInUntilTheStoreIsRepaired(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.addOne(nil))
	f.store.err = assert.AnError
	require.NoError(t, f.addOne(nil))
	assert.EqualValues(t, 1, f.offsetIn(f.store.Get))
	assert.EqualValues(t, 2, f.offsetIn(f.publisher.Get))

	f.store.err = nil
	require.NoError(t, f.publisher.Repair(t.Context()))
	assert.EqualValues(t, 2, f.offsetIn(f.store.Get))
}

func TestARecordedFailureOutlastsTheStore(t *testing.T) {
	f := newFixture(t)
	f.locker.RecordFailure(t.Context(), "t", errors.New("the disk is on fire"))
	f.store.Store = memory.New()

	require.NoError(t, f.publisher.Repair(t.Context()))
	states, err := f.store.Get(t.Context(), "t")
	require.NoError(t, err)
	assert.Equal(t, "the disk is on fire", states[0].Failure.Message)
}

func TestAConflictIsRetriedOnlySoOften(t *testing.T) {
	f := newFixture(t)
	tries := 0
	err := f.locker.Transact(t.Context(), "t", func(context.Context, *database.Tx) error {
		tries++
		return fmt.Errorf("deadlock: %w", database.ErrConflict)
	})
	require.ErrorIs(t, err, database.ErrConflict)
	assert.Equal(t, 6, tries)
}

func TestATransactionHoldsNothingWhileItBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		var blocked sync.WaitGroup
		blocked.Go(func() { assert.ErrorIs(t, f.addOne(database.ErrLocked), database.ErrLocked) })
		synctest.Wait()

		started := time.Now()
		require.NoError(t, f.addOne(nil))
		assert.Zero(t, time.Since(started))
		blocked.Wait()
		assert.EqualValues(t, 1, f.offsetIn(f.publisher.Get))
	})
}
