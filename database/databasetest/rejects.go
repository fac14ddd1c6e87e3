package databasetest

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
)

func rejectsKeepBytes(f *fixture) {
	at := time.UnixMicro(1_700_000_000_000_001)
	f.commit(func(tx *database.Tx) {
		require.NoError(f, tx.AddRejects(f.Context(), []database.Reject{
			{QueuedAt: at},
			{LogID: "log", Partition: 1, Offset: 2, Index: 3, QueuedAt: at, Write: "\x00\xff", Error: "\x00\xff"},
			{QueuedAt: at},
		}))
		count, err := tx.RemoveRejects(f.Context(), 3, 9)
		require.NoError(f, err)
		require.EqualValues(f, 1, count)
		require.EqualValues(f, 2, tx.Checkpoint.Rejects)
	})
	found, err := f.db.Rejects(f.Context(), f.Name(), database.RejectRange{First: 2, Last: 9}, 10, func(int) error { return nil })
	require.NoError(f, err)
	require.Len(f, found, 1)
	require.True(f, at.Equal(found[0].QueuedAt))
	require.Equal(f, database.Reject{
		ID: 2, LogID: "log", Partition: 1, Offset: 2, Index: 3, QueuedAt: found[0].QueuedAt,
		Write: "\x00\xff", Error: `\x00` + "\ufffd",
	}, found[0])

	require.NoError(f, f.db.Snapshot(f.Context(), f.Name(), func(ctx context.Context, view *database.View) error {
		ofRecord, total, err := view.RejectsOf(ctx, database.Origin{LogID: "log", Partition: 1, Offset: 2}, 10)
		require.Equal(f, found, ofRecord)
		require.EqualValues(f, 1, total)
		return err
	}))
}

func rejectsComeInPages(f *fixture) {
	ctx := f.Context()
	large := database.Reject{QueuedAt: time.Unix(1, 0), Write: strings.Repeat("x", database.RejectPageBytes/2)}
	f.commit(func(tx *database.Tx) {
		require.NoError(f, tx.AddRejects(ctx, slices.Repeat([]database.Reject{large}, 5)))
		removed, err := tx.DiscardRejectsByID(ctx, []int64{2, 5, 9})
		require.NoError(f, err)
		require.EqualValues(f, 2, removed)

		for limit, want := range map[int][]int64{1: {1}, 10: {1, 3}} {
			page, err := tx.Rejects(ctx, 1, 9, limit)
			require.NoError(f, err)
			require.Equal(f, want, rejectIDs(page))
		}
		for first, want := range map[int64]int64{1: 3, 4: 4, 5: 9} {
			end, err := tx.RejectPageEnd(ctx, database.RejectRange{First: first, Last: 9})
			require.NoError(f, err)
			require.Equal(f, want, end)
		}
	})

	tally, err := f.db.TallyRejects(ctx, f.Name())
	require.NoError(f, err)
	require.Equal(f, database.RejectTally{Count: 3, LastID: 4}, tally)
	var sizes []int
	var pages [][]int64
	reserve := func(bytes int) error {
		sizes = append(sizes, bytes)
		return nil
	}
	require.NoError(f, f.db.ScanRejects(ctx, f.Name(), tally.LastID, reserve, func(page []database.Reject) error {
		pages = append(pages, rejectIDs(page))
		return nil
	}))
	require.Equal(f, [][]int64{{1, 3}, {4}}, pages)
	require.Equal(f, []int{2 * large.Size(), large.Size()}, sizes)
}

func rejectIDs(rejects []database.Reject) []int64 {
	var ids []int64
	for _, reject := range rejects {
		ids = append(ids, reject.ID)
	}
	return ids
}
