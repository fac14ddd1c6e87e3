package testenv_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database/mysql/mysqlurl"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

// A test of a fault would pass in vain on a server that ignored its options, or whose restore lost nothing.
func TestPrivateMySQL(t *testing.T) {
	testenv.EachFlavor(t, func(t *testing.T, flavor harness.Flavor) {
		ctx := t.Context()
		options := harness.MySQLOptions{Flags: []string{"--sql-mode=ANSI_QUOTES"}, TimeZone: "Asia/Tokyo"}
		server := testenv.PrivateMySQL(t, flavor, options)
		ask := func(server *harness.MySQL, query string) (answer string) {
			require.NoError(t, testenv.ConnectMySQL(t, server.URL(server.Addr)).QueryRowContext(ctx, query).Scan(&answer))
			return answer
		}
		require.Equal(t, "ANSI_QUOTES JST", ask(server, "SELECT concat(@@sql_mode, ' ', @@system_time_zone)"))

		url := server.URL(server.Addr)
		require.NoError(t, harness.ExecMySQL(ctx, url, "CREATE TABLE t (n int); INSERT INTO t VALUES (1)"))
		require.NoError(t, server.Backup(ctx))
		require.NoError(t, harness.ExecMySQL(ctx, url, "UPDATE t SET n = 2"))
		server.Crash()
		require.NoError(t, server.Start(ctx))

		clone, err := server.Clone(ctx, filepath.Join(t.TempDir(), "clone.log"))
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, clone.Close()) })
		require.NoError(t, clone.Start(ctx))
		require.NoError(t, server.Restore(ctx))
		require.Equal(t, "2", ask(clone, "SELECT n FROM t"))
		require.Equal(t, "1", ask(server, "SELECT n FROM t"))
	})
}

func TestAScratchDatabaseIsMadeThroughTheURLsSocket(t *testing.T) {
	testenv.EachFlavor(t, func(t *testing.T, flavor harness.Flavor) {
		server := testenv.PrivateMySQL(t, flavor, harness.MySQLOptions{})
		url, err := harness.CreateDatabase(t.Context(), server.URL("")+"?socket="+server.Socket(), "scratch")
		require.NoError(t, err)
		var found string
		const query = "SELECT concat(database(), ' ', user())" // A client over TCP would be at 127.0.0.1.
		require.NoError(t, testenv.ConnectMySQL(t, url).QueryRowContext(t.Context(), query).Scan(&found))
		require.Equal(t, "scratch mergeq@localhost", found)
	})
}

func TestADatabaseIsDroppedThoughItIsInUse(t *testing.T) {
	testenv.EachFlavor(t, func(t *testing.T, flavor harness.Flavor) {
		ctx := t.Context()
		url := testenv.FlavorDatabase(t, flavor)
		_, err := testenv.ConnectMySQL(t, url).ExecContext(ctx, "CREATE TABLE t (n int); BEGIN; INSERT INTO t VALUES (1)")
		require.NoError(t, err)
		_, name, err := mysqlurl.Locate(url)
		require.NoError(t, err)
		require.NoError(t, harness.DropDatabase(ctx, testenv.FlavorServer(t, flavor), name))
		require.ErrorContains(t, harness.ExecMySQL(ctx, url, "DO 0"), "Unknown database")
	})
}
