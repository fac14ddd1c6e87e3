package databasetest

import (
	"errors"
	"strconv"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/database"
)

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
