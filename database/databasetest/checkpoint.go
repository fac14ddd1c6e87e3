package databasetest

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/database"
	"mergeq/table"
)

func onlyACommitLasts(f *fixture) {
	_, err := f.db.Entry(f.Context(), f.Name())
	require.ErrorIs(f, err, database.ErrNoTable)
	kept := []database.PartitionCheckpoint{{Offset: 1<<53 + 1, Last: &database.Mark{Hash: math.MaxUint64}}}
	f.commit(func(tx *database.Tx) { tx.Checkpoint.Partitions = kept })

	tx, err := f.db.Begin(f.Context(), f.Name())
	require.NoError(f, err)
	require.NoError(f, tx.AddEvent(Event{Kind: "lost"}))
	tx.Release()

	entry, err := f.db.Entry(f.Context(), f.Name())
	require.NoError(f, err)
	require.Equal(f, database.Checkpoint{Serial: 1, Partitions: kept}, entry.Checkpoint)
	events, _ := f.history(f.Name(), database.HistoryQuery{Limit: 1})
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

func partitionsAreStoredApart(f *fixture) {
	other := f.Name() + " too"
	f.commitOn(other, func(tx *database.Tx) { tx.Checkpoint.Cover(2) })
	var want []database.PartitionCheckpoint
	change := func(fn func(*database.Checkpoint)) {
		f.commit(func(tx *database.Tx) {
			require.Equal(f, want, tx.Checkpoint.Partitions)
			fn(&tx.Checkpoint)
			want = tx.Checkpoint.Partitions
		})
		one, err := f.db.Checkpoints(f.Context(), f.Name())
		require.NoError(f, err)
		require.Equal(f, want, one[f.Name()].Partitions)
		both, err := f.db.Checkpoints(f.Context(), f.Name(), other)
		require.NoError(f, err)
		require.Equal(f, one[f.Name()], both[f.Name()])
		require.Equal(f, make([]database.PartitionCheckpoint, 2), both[other].Partitions)
	}

	change(func(cp *database.Checkpoint) {
		for p := range int64(12) {
			cp.Partitions = append(cp.Partitions, database.PartitionCheckpoint{Offset: p})
		}
	})
	change(func(cp *database.Checkpoint) {
		cp.Partitions[1].Partial = database.Partial{Writes: 7, Verdict: database.Duplicate}
		cp.Partitions[10].Producers = []database.Producer{
			{ID: math.MaxUint64, At: time.Unix(1, 0).UTC(), Highest: 9, Holes: []database.Hole{{From: 2, To: 4}}},
		}
	})
	change(func(cp *database.Checkpoint) { cp.Partitions[10].Producers[0].Holes[0].To = 3 })
	change(func(cp *database.Checkpoint) { cp.Seeks++ })

	// A row that is missing must not pass for a partition at offset 0.
	torn := f.Name() + " torn"
	deleteRows := "DELETE FROM " + f.ownTable("suite", "partition_checkpoints") + " WHERE table_name = '" + torn + "'"
	for _, lost := range []string{"0", "1", "0, 1"} {
		f.commitOn(torn, func(tx *database.Tx) { tx.Checkpoint.Cover(2) })
		f.exec(deleteRows + " AND partition_number IN (" + lost + ")")
		_, err := f.db.Begin(f.Context(), torn)
		require.ErrorContains(f, err, "lacks the row", lost)
		f.exec(deleteRows)
		f.exec("DELETE FROM " + f.ownTable("suite", "tables") + " WHERE name = '" + torn + "'")
	}

	change(func(cp *database.Checkpoint) { cp.Partitions = cp.Partitions[:2] })
	change(func(cp *database.Checkpoint) { cp.Partitions = nil })
}

func checkpointIsReadWhole(f *fixture) {
	const commits, partitions = 30, 3
	// Each commit sets every offset to the serial that it will have.
	at := func(serial int64) []database.PartitionCheckpoint {
		return slices.Repeat([]database.PartitionCheckpoint{{Offset: serial}}, partitions)
	}
	f.commit(func(tx *database.Tx) { tx.Checkpoint.Partitions = at(1) })
	writer, ctx := errgroup.WithContext(f.Context())
	writer.Go(func() error {
		for serial := int64(2); serial <= commits; serial++ {
			tx, err := f.db.Begin(ctx, f.Name())
			if err != nil {
				return err
			}
			tx.Checkpoint.Partitions = at(serial)
			err = tx.Commit(ctx)
			tx.Release()
			if err != nil {
				return err
			}
		}
		return nil
	})
	for ctx.Err() == nil {
		entry, err := f.db.Entry(f.Context(), f.Name())
		require.NoError(f, err)
		require.Equal(f, at(entry.Checkpoint.Serial), entry.Checkpoint.Partitions)
		if entry.Checkpoint.Serial == commits {
			break
		}
	}
	require.NoError(f, writer.Wait())
}

func snapshotSeesOneMoment(f *fixture) {
	err := f.db.Snapshot(f.Context(), f.Name(), func(context.Context, *database.View) error { return nil })
	require.ErrorIs(f, err, database.ErrNoTable)

	f.exec("CREATE TABLE moment (k integer PRIMARY KEY, v integer); INSERT INTO moment VALUES (1, 1)")
	t := f.bind("moment")
	require.NoError(f, f.db.Snapshot(f.Context(), f.Name(), func(ctx context.Context, view *database.View) error {
		f.store(t, table.Changes{Changed: []table.Row{{n(1), n(2)}}})
		rows, err := view.Find(ctx, t, table.Row{n(1), absent})
		require.Equal(f, []table.Row{{n(1), n(1)}}, rows)
		return err
	}))
	rows, err := f.db.Find(f.Context(), t, table.Row{n(1), absent})
	require.NoError(f, err)
	require.Equal(f, []table.Row{{n(1), n(2)}}, rows)
}
