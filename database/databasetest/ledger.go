package databasetest

import (
	"errors"
	"slices"
	"strconv"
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
