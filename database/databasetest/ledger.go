package databasetest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/database"
	"mergeq/migrations"
	"mergeq/table"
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
	f.exec("INSERT INTO " + f.ownTable("later", "migrations") + " (version_id, is_applied) VALUES (9999, true)")
	_, err := f.open("later").Entries(f.Context())
	require.ErrorIs(f, err, migrations.ErrNewerFormat)
}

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

func declarationsAreKept(f *fixture) {
	ctx := f.Context()
	before, err := f.db.Generation(ctx)
	require.NoError(f, err)
	old := database.Declaration{Definition: table.Definition{Name: "old", Key: []string{"a"}}}
	today := database.Declaration{Definition: table.Definition{Name: "today", Key: []string{"b"}}, Created: true}
	f.commit(func(tx *database.Tx) {
		require.NoError(f, tx.KeepRevision(ctx, old.Definition.Revision(), old))
		old.Created = true
		require.NoError(f, tx.KeepRevision(ctx, old.Definition.Revision(), old), "a revision may come again")
		require.NoError(f, tx.Declare(today))
	})

	after, err := f.db.Generation(ctx)
	require.NoError(f, err)
	require.Greater(f, after, before)
	entries, err := f.db.Entries(ctx)
	require.NoError(f, err)
	i := slices.IndexFunc(entries, func(e database.Entry) bool { return e.Name == f.Name() })
	require.GreaterOrEqual(f, i, 0)
	declared, err := entries[i].Declaration()
	require.NoError(f, err)
	require.Equal(f, "today", declared.Definition.Name)

	kept, err := f.db.Revision(ctx, f.Name(), old.Definition.Revision())
	require.NoError(f, err)
	require.Equal(f, "old", kept.Definition.Name)
	require.True(f, kept.Created)
	_, err = f.db.Revision(ctx, f.Name(), old.Definition.Revision()+1)
	require.ErrorIs(f, err, database.ErrNoRevision)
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

func erasingLeavesOtherStreams(f *fixture) {
	ctx := f.Context()
	var revision database.Declaration
	other := f.Name() + " too"
	at := time.Unix(1, 0)
	for _, stream := range []string{f.Name(), other} {
		f.commitOn(stream, func(tx *database.Tx) {
			require.NoError(f, tx.KeepRevision(ctx, revision.Definition.Revision(), revision))
			for i := range 3 {
				entry := &database.DedupEntry{ID: database.DedupID(stream, 'x', strconv.Itoa(i)), At: at}
				require.NoError(f, tx.StoreDedupEntries(ctx, []*database.DedupEntry{entry}))
				require.NoError(f, tx.AddRejects(ctx, []database.Reject{{QueuedAt: at}}))
				require.NoError(f, tx.AddEvent(Event{Kind: strconv.Itoa(i)}))
				require.NoError(f, tx.SaveDedupRun(ctx, database.DedupRun{ID: int64(i)}))
				require.NoError(f, tx.AddDedupPages(ctx, []database.DedupPage{{Number: i}}))
			}
		})
	}
	for _, want := range []bool{false, true} {
		f.commit(func(tx *database.Tx) {
			done, err := tx.Erase(ctx, 2)
			require.NoError(f, err)
			require.Equal(f, want, done)
		})
	}

	for stream, left := range map[string]int64{f.Name(): 0, other: 3} {
		tally, err := f.db.TallyRejects(ctx, stream)
		require.NoError(f, err)
		require.Equal(f, database.RejectTally{Count: left, LastID: left}, tally)
		events, _ := f.history(stream, database.HistoryQuery{Limit: 10})
		require.Len(f, events, int(left))
		hasEntries, err := f.db.HasDedupEntries(ctx, stream, at.Add(time.Hour))
		require.NoError(f, err)
		require.Equal(f, left > 0, hasEntries)
		f.commitOn(stream, func(tx *database.Tx) {
			runs, err := tx.DedupRuns(ctx)
			require.NoError(f, err)
			require.Len(f, runs, int(left))
			require.Equal(f, left > 0, tx.LoadDedupPages(ctx, []database.DedupPage{{Number: 2}}) == nil)
		})
		_, err = f.db.Revision(ctx, stream, revision.Definition.Revision())
		require.Equal(f, left == 0, errors.Is(err, database.ErrNoRevision))
	}
}

func oneSwapOfThePairingWins(f *fixture) {
	name, text, err := f.db.Pairing(f.Context())
	require.NoError(f, err)
	require.NotEmpty(f, name)
	require.Empty(f, text)

	var servers errgroup.Group
	var wins, winner atomic.Int64
	for i := range 4 {
		db := f.open("suite")
		servers.Go(func() error {
			swapped, err := db.SwapPairing(f.Context(), "", strconv.Itoa(i))
			for errors.Is(err, database.ErrLocked) {
				swapped, err = db.SwapPairing(f.Context(), "", strconv.Itoa(i))
			}
			if swapped {
				wins.Add(1)
				winner.Store(int64(i))
			}
			return err
		})
	}
	require.NoError(f, servers.Wait())
	require.EqualValues(f, 1, wins.Load())
	_, text, err = f.db.Pairing(f.Context())
	require.NoError(f, err)
	require.Equal(f, strconv.FormatInt(winner.Load(), 10), text)
}
