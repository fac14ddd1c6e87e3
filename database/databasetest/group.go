package databasetest

import (
	"context"
	"errors"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
)

// withGroups gives the test's stream three partitions, and reports whether the engine has groups.
func (f *fixture) withGroups() bool {
	f.commit(func(tx *database.Tx) { tx.Checkpoint.Cover(3) })
	if f.db.HasGroups() {
		return true
	}
	_, err := f.db.BeginGroup(f.Context(), f.Name(), []int{0})
	require.ErrorIs(f, err, errors.ErrUnsupported)
	return false
}

func (f *fixture) beginGroup(partitions ...int) *database.Tx {
	tx, err := f.db.BeginGroup(f.Context(), f.Name(), partitions)
	require.NoError(f, err)
	f.Cleanup(tx.Release)
	return tx
}

func groupsCommitSideBySide(f *fixture) {
	if !f.withGroups() {
		return
	}
	groups := []*database.Tx{f.beginGroup(0), f.beginGroup(1)}
	_, err := f.db.BeginGroup(f.Context(), f.Name(), []int{1, 2})
	require.ErrorIs(f, err, database.ErrGroupBusy)

	for _, tx := range groups {
		require.NoError(f, tx.AddRejects(f.Context(), []database.Reject{{Write: "kept"}}))
		err := tx.Try(f.Context(), func() error {
			require.NoError(f, tx.AddRejects(f.Context(), []database.Reject{{Write: "undone"}}))
			return database.ErrMismatch
		})
		require.ErrorIs(f, err, database.ErrMismatch)
	}
	for p, tx := range groups {
		require.NoError(f, tx.LockEntry(f.Context()))
		tx.Checkpoint.Partitions[p].Offset = 7
		require.NoError(f, tx.AddEvent(Event{"update", p}))
		require.NoError(f, tx.Commit(f.Context()))
	}

	entry, err := f.db.Entry(f.Context(), f.Name())
	require.NoError(f, err)
	partitions := []database.PartitionCheckpoint{{Offset: 7}, {Offset: 7}, {}}
	require.Equal(f, database.Checkpoint{
		Serial: 3, Rejects: 2, LastRejectID: 2, Events: 2, EventsByKind: map[string]int64{"update": 2}, Partitions: partitions,
	}, entry.Checkpoint)
}

func groupsCannotOverwriteOthers(f *fixture) {
	if !f.withGroups() {
		return
	}
	require.ErrorContains(f, f.beginGroup(0).Commit(f.Context()), "own row is not locked")

	tx := f.beginGroup(1)
	require.NoError(f, tx.LockEntry(f.Context()))
	tx.Checkpoint.Partitions[2].Offset++
	require.ErrorContains(f, tx.Commit(f.Context()), "partition 2 is not locked")
}

func groupsAndWholeStreamsExcludeEachOther(f *fixture) {
	if !f.withGroups() {
		return
	}
	f.commit(func(*database.Tx) {
		_, err := f.db.BeginGroup(f.Context(), f.Name(), []int{0})
		require.ErrorIs(f, err, database.ErrGroupBusy)
	})
	f.beginGroup(1)
	// The call can only end with its context, however long that is.
	briefly, cancel := context.WithTimeout(f.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := f.db.Begin(briefly, f.Name())
	require.ErrorIs(f, err, context.DeadlineExceeded)
}
