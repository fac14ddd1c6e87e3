package merging_test

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/database/sqlite"
	"mergeq/test/apptest"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

// An outage is a way to break the database, and to repair it.
type outage struct{ name, cause, repair, reason string }

// survive requires that each outage fails an update, rejects nothing and loses nothing.
func survive(t *testing.T, table apptest.Table, exec func(string), outages []outage) {
	for _, o := range outages {
		table.Write(lines(50, `{"k": "`+o.name+`%d", "n": 1, "a": "`+strings.Repeat("x", 2000)+`"}`))
		exec(o.cause)
		require.Contains(t, table.Do(http.StatusServiceUnavailable, http.MethodPost, "/update", "").Body, o.reason, o.name)
		exec(o.repair)
		counts(t, `{"records": 1, "rejected": 0, "rows": {"inserted": 50}}`, table.Update())
	}
	counts(t, `{"state": "ok", "depth": 0, "rejects": 0}`, table.Get("/depth"))
}

func TestSQLiteOutages(t *testing.T) {
	in := apptest.New(t, apptest.Embedded)
	engine, err := sqlite.Open(in.Database, in.Namespace)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, engine.Close()) })
	table := in.Start(func(o *apptest.Options) { o.Service.DB = database.New(engine) }).Declare("t", apptest.Counter)

	// The limit belongs to the one connection that writes.
	onWriter := func(pragma string) {
		session, err := engine.Begin(t.Context(), "t")
		require.NoError(t, err)
		defer session.Release()
		_, err = session.ExecContext(t.Context(), pragma)
		require.NoError(t, err)
	}
	survive(t, table, onWriter, []outage{{"full", "PRAGMA max_page_count = 1", "PRAGMA max_page_count = 1000000", "disk is full"}})
	survive(t, table, func(sql string) { in.Exec(sql) }, []outage{
		{"trigger", "CREATE TRIGGER broken AFTER INSERT ON t BEGIN SELECT unknown(); END", "DROP TRIGGER broken", "no such function"},
	})
}

func TestPostgresOutages(t *testing.T) {
	in := onPostgres(t)
	role := newRole(t, in)
	in.Exec("CREATE TABLE t (k text PRIMARY KEY, n bigint, a text); GRANT ALL ON t TO " + role)
	// The database itself must run out of room, since a RAISE is the row's fault whatever its code.
	in.Exec(`CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET temp_file_limit = 0 SET work_mem = '64kB'
		AS 'BEGIN PERFORM count(*) FROM generate_series(1, 100000); RETURN NULL; END'`)
	table := in.Start().Declare("t", apptest.Counter)

	reconnect := "; SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = '" + role + "'"
	survive(t, table, func(sql string) {
		for statement := range strings.SplitSeq(sql, "; ") {
			in.Exec(statement)
		}
	}, []outage{
		{"full", "CREATE TRIGGER no_room AFTER INSERT ON t EXECUTE FUNCTION no_room()", "DROP TRIGGER no_room ON t", "53400"},
		{"no insert", "REVOKE INSERT ON t FROM " + role, "GRANT INSERT ON t TO " + role, "permission denied"},
		{"no select", "REVOKE SELECT ON t FROM " + role, "GRANT SELECT ON t TO " + role, "permission denied"},
		{"read-only", "ALTER ROLE " + role + " SET default_transaction_read_only = on" + reconnect, "ALTER ROLE " + role + " RESET ALL" + reconnect, "read-only"},
		{"down", "ALTER ROLE " + role + " NOLOGIN" + reconnect, "ALTER ROLE " + role + " LOGIN", "not permitted to log in"},
	})

	// Unlike a missing right, a policy judges each row.
	in.Exec("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY positive ON t USING (n > 0)")
	table.Write(lines(200, `{"k": "policy%d", "n": %[1]d}`))
	counts(t, `{"rejected": 1, "rows": {"inserted": 199}}`, table.Update())
}

func TestMySQLOutages(t *testing.T) {
	// With GTIDs, MySQL lets no transaction write to a table in memory.
	options := harness.MySQLOptions{Flags: []string{"--loose-gtid-mode=OFF", "--loose-enforce-gtid-consistency=OFF"}}
	apptest.EachPrivateMySQL(t, options, surviveMySQLOutages)
}

func surviveMySQLOutages(t *testing.T, in *apptest.Install) {
	// Rights on the whole database could not be revoked for one table, so the table is in another.
	password := rand.Text()
	in.Exec(`CREATE DATABASE shop; CREATE TABLE shop.t (k varchar(30) PRIMARY KEY, n bigint, a text);
		CREATE USER server IDENTIFIED BY '` + password + `'; GRANT ALL ON mergeq.* TO server; GRANT ALL ON shop.t TO server`)
	// A full table in memory gives the error of a full disk.
	in.Exec("SET max_heap_table_size = 16384; CREATE TABLE shop.small (a char(255)) ENGINE = MEMORY")
	useLogin(t, in, "server", password)
	table := in.Start().Declare("t", apptest.With(apptest.Counter, `"target": "shop.t"`))

	const trigger, dropTrigger = "CREATE TRIGGER shop.broken AFTER INSERT ON shop.t FOR EACH ROW ", "DROP TRIGGER shop.broken"
	survive(t, table, func(sql string) { in.Exec(sql) }, []outage{
		{"no insert", "REVOKE INSERT ON shop.t FROM server", "GRANT INSERT ON shop.t TO server", "denied"},
		{"no select", "REVOKE SELECT ON shop.t FROM server", "GRANT SELECT ON shop.t TO server", "denied"},
		{"read-only", "SET GLOBAL read_only = ON", "SET GLOBAL read_only = OFF", "read-only"},
		{"trigger", trigger + "CALL missing()", dropTrigger, "missing"},
		{"full", trigger + "INSERT INTO small VALUES " + values(50, "('%d')"), dropTrigger, "is full"},
	})
	survive(t, table, func(sql string) {
		in.Exec(sql)
		require.NoError(t, harness.KillMySQLSessions(t.Context(), in.SQL, "user", "server"))
	}, []outage{{"down", "ALTER USER server ACCOUNT LOCK", "ALTER USER server ACCOUNT UNLOCK", "is locked"}})
}

// newRole makes servers that start from now on log in as a new role, whose only right is a schema for mergeq's own tables.
func newRole(t *testing.T, in *apptest.Install) string {
	role, password := testenv.Name(), rand.Text()
	in.Exec("CREATE ROLE " + role + " LOGIN PASSWORD '" + password + "'; CREATE SCHEMA " + in.Namespace + " AUTHORIZATION " + role)
	logInAs(t, in, role, password)
	return role
}

// useLogin makes servers that start from now on log in as a user.
func useLogin(t *testing.T, in *apptest.Install, role, password string) {
	address, err := url.Parse(in.Database)
	require.NoError(t, err)
	address.User = url.UserPassword(role, password)
	in.Database = address.String()
}

// logInAs is useLogin for a role of the shared PostgreSQL, which it drops after the test.
func logInAs(t *testing.T, in *apptest.Install, role, password string) {
	useLogin(t, in, role, password)
	t.Cleanup(func() {
		_, err := in.SQL.Exec("DROP OWNED BY " + role + " CASCADE; DROP ROLE " + role)
		require.NoError(t, err)
	})
}
