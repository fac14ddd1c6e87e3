package databasetest

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/database"
	"mergeq/table"
)

func fedTable(name, stream string) database.Declaration {
	return database.Declaration{Definition: table.Definition{Name: name, Stream: stream}}
}

func lockedNameCommitsWithItsStream(f *fixture) {
	name := f.Name() + " fed"
	declare := func(tx *database.Tx) {
		locked, err := tx.LockName(f.Context(), name)
		require.NoError(f, err)
		found, err := locked.Declaration()
		require.NoError(f, err)
		require.True(f, found.Purged, "the name is free")
		require.NoError(f, locked.Declare(f.Context(), fedTable(name, "s")))
	}

	tx, err := f.db.Begin(f.Context(), f.Name())
	require.NoError(f, err)
	declare(tx)
	tx.Release()
	_, err = f.db.Entry(f.Context(), name)
	require.ErrorIs(f, err, database.ErrNoTable)

	f.commit(declare)
	entry, err := f.db.Entry(f.Context(), name)
	require.NoError(f, err)
	require.Positive(f, entry.Generation)
	stored, err := entry.Declaration()
	require.NoError(f, err)
	require.Equal(f, "s", stored.FedBy())
	f.commit(func(tx *database.Tx) { require.Zero(f, tx.Generation, "the stream's own entry is as it was") })
}

func lockedNameFences(f *fixture) {
	name := f.Name() + " fed"
	var winners atomic.Int64
	claim := func(db *database.DB, stream string) error {
		tx, err := db.Begin(f.Context(), stream)
		if err != nil {
			return err
		}
		defer tx.Release()
		locked, err := tx.LockName(f.Context(), name)
		if err != nil {
			return err
		}
		found, err := locked.Declaration()
		if err != nil || !found.Purged {
			return err
		}
		winners.Add(1)
		if err := locked.Declare(f.Context(), fedTable(name, stream)); err != nil {
			return err
		}
		return tx.Commit(f.Context())
	}

	var servers []*database.DB
	for range 4 {
		servers = append(servers, f.open("suite"))
	}
	var group errgroup.Group
	for i, db := range servers {
		group.Go(func() error {
			err := claim(db, fmt.Sprint(f.Name(), i))
			if errors.Is(err, database.ErrLocked) {
				return nil // The winner was slow.
			}
			return err
		})
	}
	require.NoError(f, group.Wait())
	require.EqualValues(f, 1, winners.Load())
}
