package databasetest

import (
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
)

func dedupRunsAreStored(f *fixture) {
	ctx := f.Context()
	run := database.DedupRun{ID: 1 << 62, State: database.RunBuilding, Pages: 2, Entries: 3, Oldest: -1 << 63, Newest: 5, Touched: 6}
	pages := []database.DedupPage{{Run: run.ID, Number: 1}, {Run: run.ID, Number: -1, Data: "\x00\xff"}, {Run: run.ID, Data: "a"}}
	f.commit(func(tx *database.Tx) {
		require.NoError(f, tx.SaveDedupRun(ctx, database.DedupRun{ID: run.ID}))
		require.NoError(f, tx.SaveDedupRun(ctx, run))
		require.NoError(f, tx.AddDedupPages(ctx, pages))
	})
	runs, err := f.db.DedupRuns(ctx, f.Name())
	require.NoError(f, err)
	require.Equal(f, []database.DedupRun{run}, runs)

	f.commit(func(tx *database.Tx) {
		loaded := []database.DedupPage{{Run: run.ID, Number: 1}, {Run: run.ID, Number: -1}, {Run: run.ID}}
		require.NoError(f, tx.LoadDedupPages(ctx, loaded))
		require.Equal(f, pages, loaded)

		require.NoError(f, tx.DeleteDedupPages(ctx, run.ID, 1))
		require.Error(f, tx.LoadDedupPages(ctx, loaded))
		require.NoError(f, tx.LoadDedupPages(ctx, loaded[1:]))

		require.NoError(f, tx.DeleteDedupRuns(ctx, []int64{run.ID, 7}))
		require.Error(f, tx.LoadDedupPages(ctx, loaded[1:2]))
		runs, err := tx.DedupRuns(ctx)
		require.NoError(f, err)
		require.Empty(f, runs)
	})
}

func dedupEntriesExpire(f *fixture) {
	load := func(tx *database.Tx, subject string) *database.DedupEntry {
		entry := &database.DedupEntry{ID: database.DedupID(tx.Name, 'x', subject)}
		require.NoError(f, tx.LoadDedupEntries(f.Context(), []*database.DedupEntry{entry}))
		return entry
	}
	store := func(subject string, second int64, data string) {
		f.commit(func(tx *database.Tx) {
			entry := load(tx, subject)
			entry.At, entry.Data = time.Unix(second, 0), data
			require.NoError(f, tx.StoreDedupEntries(f.Context(), []*database.DedupEntry{entry}))
		})
	}
	store("old", 1, "")
	store("renewed", 2, "first")
	store("renewed", 3, "\x00\xff")

	due, err := f.db.HasDedupEntries(f.Context(), f.Name(), time.Unix(3, 0))
	require.NoError(f, err)
	require.True(f, due)
	f.commit(func(tx *database.Tx) {
		count, err := tx.ExpireDedupEntries(f.Context(), time.Unix(3, 0), 10)
		require.NoError(f, err)
		require.EqualValues(f, 1, count)
		require.False(f, load(tx, "old").Stored)
		require.Equal(f, "\x00\xff", load(tx, "renewed").Data)
	})
}
