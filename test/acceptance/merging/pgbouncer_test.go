package merging_test

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/service/update"
	"mergeq/test/apptest"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

func TestThroughPgBouncer(t *testing.T) {
	in := onPostgres(t)
	in.Database = startPgBouncer(t, in.Database)
	in.Exec("CREATE TABLE t (k text PRIMARY KEY, n bigint CHECK (n >= 0), a text)")
	tables := []apptest.Table{in.Start().Declare("t", apptest.Counter), in.Start().Table("t")}
	for round := range 4 {
		for _, table := range tables {
			table.Write(lines(200, `{"k": "%d", "n": 1}`)+`{"k": "bad", "n": -1}`, "Idempotency-Key", fmt.Sprint(round))
		}
		first, second := startUpdate(t, tables[0]), startUpdate(t, tables[1])
		first()
		second()
	}
	counts(t, `{"rows": [{"n": 4}]}`, tables[1].Get("/rows?key=199"))
	require.Equal(t, "800", query(t, in, "SELECT sum(n) FROM t"))
	require.Len(t, tables[0].Get("/rejects").Get("rejects").Array(), 4)
}

// The servers run more groups than the pool has connections, and each group's lock must end with its transaction.
func TestGroupsThroughPgBouncer(t *testing.T) {
	in := onPostgres(t)
	in.Database = startPgBouncer(t, in.Database)
	in.Exec("CREATE TABLE t (k text PRIMARY KEY, n bigint CHECK (n >= 0), a text)")
	inGroups := func(o *apptest.Options) { o.Service.Parallelism = update.Parallelism{Groups: 4, GroupWrites: 1} }
	tables := []apptest.Table{
		in.Start(inGroups).Declare("t", apptest.With(apptest.Counter, `"partitions": 8`)), in.Start(inGroups).Table("t"),
	}
	for round := range 4 {
		for _, table := range tables {
			table.Write(lines(200, `{"k": "%d", "n": 1}`)+lines(10, `{"k": "bad%d", "n": -1}`), "Idempotency-Key", fmt.Sprint(round))
		}
		first, second := startUpdate(t, tables[0]), startUpdate(t, tables[1])
		first()
		require.Equal(t, fmt.Sprint(200*(round+1)), query(t, in, "SELECT sum(n) FROM t"))
		second()
	}
	require.Len(t, tables[0].Get("/rejects").Get("rejects").Array(), 40)
	require.Greater(t, len(tables[0].Get("/updates").Get("updates").Array()), 16, "the updates were serial")
}

// startPgBouncer returns the URL of a transaction pool that wipes a connection after each transaction.
func startPgBouncer(t *testing.T, database string) string {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = testenv.Program(t, "/usr/sbin/pgbouncer") // Debian keeps it off most users' PATH.
	}
	address, err := url.Parse(database)
	require.NoError(t, err)
	listen, err := harness.FreeAddr()
	require.NoError(t, err)

	command := exec.CommandContext(t.Context(), program, writePgBouncerConfig(t, address, listen))
	if os.Getuid() == 0 { // It refuses to run as root.
		command.Args = append(command.Args, "--user", "nobody")
	}
	require.NoError(t, testenv.Start(t, command).AwaitReady(t.Context(), func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", listen)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
	address.Host = listen
	return address.String()
}

func writePgBouncerConfig(t *testing.T, server *url.URL, listen string) string {
	host, port, err := net.SplitHostPort(listen)
	require.NoError(t, err)
	dir := t.TempDir()
	users, config := filepath.Join(dir, "users"), filepath.Join(dir, "pgbouncer.ini")
	password, _ := server.User.Password()
	require.NoError(t, os.WriteFile(users, fmt.Appendf(nil, "%q %q\n", server.User.Username(), password), 0o600))
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, `[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
server_reset_query = DISCARD ALL
server_reset_query_always = 1
`, server.Hostname(), server.Port(), host, port, users), 0o600))
	return config
}
