package stack

import (
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/harness"
	"mergeq/test/testenv"
)

// Any update is idle between its statements, with rows locked. That must not pass for a stalled insert.
func TestOnlyAPartlySentInsertCountsAsStalled(t *testing.T) {
	testenv.EachFlavor(t, func(t *testing.T, flavor harness.Flavor) {
		testenv.FlavorServer(t, flavor)
		ctx := t.Context()
		s, err := Start(ctx, "", t.TempDir(), Layout{Database: Engine(flavor)})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, s.Close()) })
		require.NoError(t, s.Database().Exec(ctx, "CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1)"))

		addr, err := s.Proxy.Listen()
		require.NoError(t, err)
		tx, err := testenv.ConnectMySQL(t, s.DatabaseServer.urlAt(addr)).BeginTx(ctx, nil)
		require.NoError(t, err)
		_, err = tx.ExecContext(ctx, "UPDATE t SET n = 2")
		require.NoError(t, err)
		var stalled int
		require.NoError(t, s.Database().QueryRow(ctx, s.DatabaseServer.dialect.stalledInserts, &stalled))
		require.Zero(t, stalled)

		breakpoint := s.Proxy.BreakAt(InsideInsert)
		inserted := make(chan error, 1)
		go func() {
			_, err := tx.ExecContext(ctx, "INSERT INTO `mergeq`.t VALUES (3)")
			inserted <- err
		}()
		held, err := breakpoint.Wait(ctx)
		require.NoError(t, err)
		err = s.AwaitStalledInsert(ctx)
		held.Release()
		require.NoError(t, err)
		require.NoError(t, <-inserted)
		require.NoError(t, tx.Commit())
	})
}
