package databasetest

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/database"
	"mergeq/migrations"
)

func serversMigrateTogether(f *fixture) {
	var servers errgroup.Group
	for range 4 {
		db := f.open("order") // A namespace may be a word of SQL's.
		servers.Go(func() error {
			_, err := db.Entries(f.Context())
			return err
		})
	}
	require.NoError(f, servers.Wait())
}

func laterFormatIsRefused(f *fixture) {
	f.exec("later", "INSERT INTO own.migrations (version_id, is_applied) VALUES (9999, true)")
	_, err := f.open("later").Entries(f.Context())
	require.ErrorIs(f, err, migrations.ErrNewerFormat)
}

func onlyACommitLasts(f *fixture) {
	_, err := f.db.Entry(f.Context(), f.Name())
	require.ErrorIs(f, err, database.ErrNoTable)
	kept := []database.PartitionCheckpoint{{Offset: 1<<53 + 1, Last: &database.Mark{Hash: math.MaxUint64}}}
	f.commit(func(tx *database.Tx) { tx.Checkpoint.Partitions = kept })

	tx, err := f.db.Begin(f.Context(), f.Name())
	require.NoError(f, err)
	require.NoError(f, tx.AddEvent(f.Context(), "lost"))
	tx.Release()

	entry, err := f.db.Entry(f.Context(), f.Name())
	require.NoError(f, err)
	require.Equal(f, database.Checkpoint{Serial: 1, Partitions: kept}, entry.Checkpoint)
	events, err := f.db.History(f.Context(), f.Name(), 1)
	require.NoError(f, err)
	require.Empty(f, events)
}

func lockFences(f *fixture) {
	const servers, turns = 3, 10
	var group errgroup.Group
	for range servers {
		db := f.open("suite")
		for range turns {
			group.Go(func() error {
				tx, err := db.Begin(f.Context(), f.Name())
				if err != nil {
					return err
				}
				defer tx.Release()
				return tx.Commit(f.Context())
			})
		}
	}
	require.NoError(f, group.Wait())
	f.commit(func(tx *database.Tx) { require.EqualValues(f, servers*turns, tx.Checkpoint.Serial) })
}

func memosAreRecalled(f *fixture) {
	recall := func(tx *database.Tx, subject string) *database.DedupEntry {
		memo := &database.DedupEntry{ID: database.DedupID(tx.Name, 'x', subject)}
		require.NoError(f, tx.LoadDedupEntries(f.Context(), []*database.DedupEntry{memo}))
		return memo
	}
	remember := func(subject string, second int64, data string) {
		f.commit(func(tx *database.Tx) {
			memo := recall(tx, subject)
			memo.At, memo.Data = time.Unix(second, 0), data
			require.NoError(f, tx.StoreDedupEntries(f.Context(), []*database.DedupEntry{memo}))
		})
	}
	remember("old", 1, "")
	remember("renewed", 2, "first")
	remember("renewed", 3, "\x00\xff")

	due, err := f.db.HasDedupEntries(f.Context(), f.Name(), time.Unix(3, 0))
	require.NoError(f, err)
	require.True(f, due)
	f.commit(func(tx *database.Tx) {
		count, err := tx.ExpireDedupEntries(f.Context(), time.Unix(3, 0), 10)
		require.NoError(f, err)
		require.EqualValues(f, 1, count)
		require.False(f, recall(tx, "old").Stored)
		require.Equal(f, "\x00\xff", recall(tx, "renewed").Data)
	})
}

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
		ID: 2, LogID: "log", Partition: 1, Offset: 2, Index: 3, QueuedAt: found[0].QueuedAt, Write: "\x00\xff", Error: `\x00` + "\ufffd",
	}, found[0])

	require.NoError(f, f.db.Snapshot(f.Context(), f.Name(), func(ctx context.Context, view *database.View) error {
		ofRecord, total, err := view.RejectsOf(ctx, database.Origin{LogID: "log", Partition: 1, Offset: 2}, 10)
		require.Equal(f, found, ofRecord)
		require.EqualValues(f, 1, total)
		return err
	}))
}

func historyIsARing(f *fixture) {
	f.commit(func(tx *database.Tx) {
		for i := range database.HistoryLength + 1 {
			require.NoError(f, tx.AddEvent(f.Context(), i))
		}
	})
	events, err := f.db.History(f.Context(), f.Name(), 2*database.HistoryLength)
	require.NoError(f, err)
	require.Len(f, events, database.HistoryLength)
	require.Equal(f, strconv.Itoa(database.HistoryLength), string(events[0]))
	require.Equal(f, "1", string(events[len(events)-1]))
}
