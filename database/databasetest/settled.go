package databasetest

import (
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
)

func settledRejectsKeepOutcomes(f *fixture) {
	ctx := f.Context()
	queued := time.UnixMicro(1_700_000_000_123_456)
	reject := func(offset int64, index int, table string) database.Reject {
		return database.Reject{Partition: 1, Offset: offset, Index: index, QueuedAt: queued, Write: "secret", Error: "bad", Table: table}
	}
	// outcomes returns the correction at each place that a fill of the table t has an outcome for.
	outcomes := func(from database.Place) map[database.Place]string {
		found := map[database.Place]string{}
		f.commit(func(tx *database.Tx) {
			wanted := database.PlaceRange{From: from, To: database.Place{Offset: 100}}
			list, covered, err := tx.Outcomes(ctx, "t", 1, wanted)
			require.NoError(f, err)
			require.Equal(f, wanted, covered)
			for _, o := range list {
				require.True(f, queued.Equal(o.QueuedAt), o.QueuedAt)
				found[o.Place] = o.Correction
			}
		})
		return found
	}

	f.commit(func(tx *database.Tx) {
		tx.Checkpoint.LogID, tx.Checkpoint.Shared = "log", true
		rejects := []database.Reject{reject(5, 0, ""), reject(5, 1, ""), reject(6, 0, ""), reject(7, 0, "other"), reject(8, 0, "t")}
		rejects[1].Write = ""
		require.NoError(f, tx.AddRejects(ctx, rejects))
		_, err := tx.DiscardRejects(ctx, 1, 2)
		require.NoError(f, err)
		_, err = tx.RemoveRejects(ctx, 3, 3)
		require.NoError(f, err)
		rejects[2].Write = "mended\x00\xff"
		require.NoError(f, tx.KeepRetried(ctx, rejects[2:3]))
		open, err := tx.Rejects(ctx, 1, 9, 9)
		require.NoError(f, err)
		require.Equal(f, []string{"other", "t"}, []string{open[0].Table, open[1].Table})
	})
	require.Equal(f, map[database.Place]string{{Offset: 5, Index: 1}: "", {Offset: 6}: "mended\x00\xff", {Offset: 8}: ""},
		outcomes(database.Place{Offset: 5, Index: 1}))

	f.commit(func(tx *database.Tx) {
		require.NoError(f, tx.EraseCorrections(ctx, []int64{3}))
		count, err := tx.ExpireSettled(ctx, 1, 6, 10)
		require.NoError(f, err)
		require.EqualValues(f, 2, count)
	})
	require.Equal(f, map[database.Place]string{{Offset: 6}: "", {Offset: 8}: ""}, outcomes(database.Place{}))

	f.commit(func(tx *database.Tx) {
		_, err := tx.Erase(ctx, 10)
		require.NoError(f, err)
	})
	left, err := f.db.HasSettled(ctx, f.Name())
	require.NoError(f, err)
	require.False(f, left)
}

func outcomesComeInPages(f *fixture) {
	const count = 5000
	f.commit(func(tx *database.Tx) {
		rejects := make([]database.Reject, count)
		for i := range rejects {
			rejects[i] = database.Reject{Offset: 3, Index: i, QueuedAt: time.Unix(1, 0), Write: "w"}
		}
		require.NoError(f, tx.AddRejects(f.Context(), rejects))
		seen := 0
		for left := (database.PlaceRange{To: database.Place{Offset: 4}}); !left.Empty(); {
			page, covered, err := tx.Outcomes(f.Context(), "t", 0, left)
			require.NoError(f, err)
			require.Less(f, len(page), count)
			seen += len(page)
			left.From = covered.To
		}
		require.Equal(f, count, seen)
	})
}

func erasingLeavesOtherTables(f *fixture) {
	ctx := f.Context()
	at := time.Unix(1, 0)
	owners := []string{"t", "t", "t", "other", ""}
	entry := func(i int) *database.DedupEntry {
		return &database.DedupEntry{ID: database.DedupID(f.Name(), 'x', strconv.Itoa(i)), At: at, Table: owners[i]}
	}
	f.commit(func(tx *database.Tx) {
		tx.Checkpoint.LogID, tx.Checkpoint.Shared = "log", true
		for i, owner := range owners {
			require.NoError(f, tx.StoreDedupEntries(ctx, []*database.DedupEntry{entry(i)}))
			pair := []database.Reject{{QueuedAt: at, Write: "open", Table: owner}, {QueuedAt: at, Write: "settled", Table: owner}}
			require.NoError(f, tx.AddRejects(ctx, pair))
			_, err := tx.DiscardRejects(ctx, pair[1].ID, pair[1].ID)
			require.NoError(f, err)
		}
	})

	f.commit(func(tx *database.Tx) {
		for _, last := range []bool{false, true} {
			done, err := tx.EraseTable(ctx, "t", 2)
			require.NoError(f, err)
			require.Equal(f, last, done)
		}
		require.EqualValues(f, 2, tx.Checkpoint.Rejects)
		for i, owner := range owners {
			found := entry(i)
			require.NoError(f, tx.LoadDedupEntries(ctx, []*database.DedupEntry{found}))
			require.Equal(f, owner != "t", found.Stored)
		}
	})
	var left []string
	collect := func(page []database.Reject) error {
		for _, reject := range page {
			left = append(left, reject.Table)
		}
		return nil
	}
	reserve := func(int) error { return nil }
	require.NoError(f, f.db.ScanRejects(ctx, f.Name(), 100, reserve, collect))
	require.NoError(f, f.db.ScanSettled(ctx, f.Name(), 100, reserve, collect))
	require.Equal(f, []string{"other", "", "other", ""}, left)
}
