package sqlite

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
)

func TestSwapPairingReportsTheApplicationsLock(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "tables.db")
	engine, err := Open(path, "test")
	require.NoError(t, err)
	db := database.New(engine)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	_, _, err = db.Pairing(ctx)
	require.NoError(t, err)

	application, err := sql.Open("sqlite3", path+"?_txlock=immediate")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, application.Close()) })
	tx, err := application.BeginTx(ctx, nil)
	require.NoError(t, err)
	_, err = db.SwapPairing(ctx, "", "new")
	require.ErrorIs(t, err, database.ErrLocked)

	require.NoError(t, tx.Rollback())
	swapped, err := db.SwapPairing(ctx, "", "new")
	require.NoError(t, err)
	require.True(t, swapped)
}
