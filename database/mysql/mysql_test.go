package mysql_test

import (
	"context"
	"database/sql"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/database/backend"
	"mergeq/database/databasetest"
	"mergeq/database/mysql"
	"mergeq/table"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

// A site is a database, with an engine that has migrated it and with the application's own connections.
type site struct {
	*testing.T
	flavor harness.Flavor
	url    string
	engine *mysql.Engine
	app    *sql.DB
}

func newSite(t *testing.T, flavor harness.Flavor, url string) *site {
	s := &site{T: t, flavor: flavor, url: url, engine: openEngine(t, url), app: testenv.ConnectMySQL(t, url)}
	require.NoError(t, s.engine.Migrate(t.Context()))
	return s
}

// onEachSite runs a test in a new database of each shared server.
func onEachSite(t *testing.T, test func(*site)) {
	testenv.EachFlavor(t, func(t *testing.T, flavor harness.Flavor) { test(newSite(t, flavor, testenv.FlavorDatabase(t, flavor))) })
}

func openEngine(t *testing.T, url string) *mysql.Engine {
	engine, err := mysql.Open(url, "mergeq")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, engine.Close()) })
	return engine
}

func (s *site) exec(statements string) {
	s.Helper()
	_, err := s.app.ExecContext(s.Context(), statements)
	require.NoError(s, err)
}

func (s *site) ask(q backend.Querier, query string, args ...any) string {
	s.Helper()
	answer, err := backend.ScanValue[string](q.QueryRowContext(s.Context(), query, args...))
	require.NoError(s, err)
	return answer
}

func (s *site) begin(stream string) backend.Session {
	s.Helper()
	session, err := s.engine.Begin(s.Context(), stream)
	require.NoError(s, err)
	s.Cleanup(session.Release)
	return session
}

// appTx starts a transaction of the application's with some statements.
func (s *site) appTx(statements string) *sql.Tx {
	tx, err := s.app.BeginTx(s.Context(), nil)
	require.NoError(s, err)
	s.Cleanup(func() { _ = tx.Rollback() }) // It may have ended.
	_, err = tx.ExecContext(s.Context(), statements)
	require.NoError(s, err)
	return tx
}

// awaitStatement waits until the server is running a statement of this database that matches a pattern.
func (s *site) awaitStatement(pattern string) {
	const query = "SELECT count(*) FROM information_schema.processlist WHERE db = database() AND id <> connection_id() AND info LIKE ?"
	require.Eventually(s, func() bool { return s.ask(s.app, query, pattern) != "0" }, time.Minute, 10*time.Millisecond)
}

// store commits changes to a table, whose columns are all open.
func (s *site) store(db *database.DB, name string, changes table.Changes) error {
	tx, err := db.Begin(s.Context(), name)
	require.NoError(s, err)
	defer tx.Release()
	shape, err := tx.Describe(s.Context(), name)
	require.NoError(s, err)
	bound, err := table.Bind(table.Definition{Name: name, AllColumns: true}, shape, table.NoRules)
	require.NoError(s, err)
	if _, err := tx.Store(s.Context(), bound, changes); err != nil {
		return err
	}
	return tx.Commit(s.Context())
}

// newUser returns the URL of the site's database for a new user, who has some rights on it.
func (s *site) newUser(rights string) (address, user string) {
	const password = "p@ss/w?rd#%:"
	user = testenv.Name()
	parsed, err := url.Parse(s.url)
	require.NoError(s, err)
	s.exec("CREATE USER " + user + " IDENTIFIED BY '" + password + "'; GRANT " + rights + " ON " + parsed.Path[1:] + ".* TO " + user)
	s.Cleanup(func() { assert.NoError(s, harness.ExecMySQL(context.Background(), s.url, "DROP USER "+user)) })
	parsed.User = url.UserPassword(user, password)
	return parsed.String(), user
}

func conform(t *testing.T, url string, features databasetest.Features) {
	databasetest.Run(t, func(namespace string) (database.Engine, error) { return mysql.Open(url, namespace) }, features)
}

func TestConformance(t *testing.T) {
	testenv.EachFlavor(t, func(t *testing.T, flavor harness.Flavor) {
		conform(t, testenv.FlavorDatabase(t, flavor), databasetest.Features{})
	})
}

func TestTheLeastRightsAreEnough(t *testing.T) {
	onEachSite(t, func(s *site) {
		s.exec("CREATE TABLE counts (k int PRIMARY KEY, n int)")
		address, _ := s.newUser("SELECT, INSERT, UPDATE, DELETE")
		db := database.New(openEngine(s.T, address))
		row := []table.Row{{table.N(1), table.N(2)}}
		for _, changes := range []table.Changes{{Inserted: row}, {Changed: row}, {Deleted: row}} {
			require.NoError(s, s.store(db, "counts", changes))
		}
		blocker, err := db.Blocker(s.Context(), "counts")
		require.NoError(s, err)
		require.Empty(s, blocker)

		// A first start needs one more.
		address, user := s.newUser("SELECT, INSERT, UPDATE, DELETE")
		migrate := func() error {
			engine, err := mysql.Open(address, "fresh")
			require.NoError(s, err)
			defer func() { assert.NoError(s, engine.Close()) }()
			return engine.Migrate(s.Context())
		}
		require.ErrorContains(s, migrate(), "CREATE command denied")
		s.exec("GRANT CREATE ON " + s.ask(s.app, "SELECT database()") + ".* TO " + user)
		require.NoError(s, migrate())
	})
}

func TestAMigrationThatDiedHalfwayIsFinished(t *testing.T) {
	onEachSite(t, func(s *site) {
		const countTables = "SELECT count(*) FROM information_schema.tables WHERE table_schema = database()"
		all := s.ask(s.app, countTables)
		s.exec("UPDATE _mergeq_pairing SET state = 'kept'")
		for _, undo := range []string{
			"DELETE FROM _mergeq_migrations WHERE version_id > 0",
			"DELETE FROM _mergeq_migrations WHERE version_id > 0; DROP TABLE _mergeq_settled_rejects, _mergeq_history",
			"DELETE FROM _mergeq_migrations; DROP TABLE _mergeq_settled_rejects, _mergeq_history, _mergeq_fences",
		} {
			s.exec(undo)
			require.NoError(s, s.engine.Migrate(s.Context()), undo)
			require.Equal(s, all, s.ask(s.app, countTables))
			require.Equal(s, "kept", s.ask(s.app, "SELECT group_concat(state) FROM _mergeq_pairing"))
		}
	})
}

func TestTheLongestNamespaceFits(t *testing.T) {
	onEachSite(t, func(s *site) {
		engine, err := mysql.Open(s.url, strings.Repeat("n", 41))
		require.NoError(s, err)
		assert.NoError(s, engine.Migrate(s.Context()))
		require.NoError(s, engine.Close())
		_, err = mysql.Open(s.url, strings.Repeat("n", 42))
		require.ErrorContains(s, err, "at most 41 characters")
	})
}

func TestAReasonNamesNothingOfAnotherTable(t *testing.T) {
	onEachSite(t, func(s *site) {
		s.exec(`CREATE TABLE audit (secret_a int NOT NULL, secret_b varchar(1), secret_c int,
				CONSTRAINT secret_d UNIQUE (secret_c), CONSTRAINT secret_e CHECK (secret_a > 0));
			INSERT INTO audit VALUES (1, '', 1);
			CREATE TABLE t (k int PRIMARY KEY, n int, CONSTRAINT own_unique UNIQUE (n), CONSTRAINT own_check CHECK (n > 0));
			INSERT INTO t VALUES (0, 1);
			CREATE TRIGGER audited AFTER INSERT ON t FOR EACH ROW
				INSERT INTO audit VALUES (CASE NEW.k WHEN 1 THEN NULL WHEN 2 THEN 0 ELSE 1 END, if(NEW.k = 3, 'long', ''), 1)`)
		address, _ := s.newUser("SELECT, INSERT, UPDATE, DELETE")
		db := database.New(openEngine(s.T, address))
		reason := func(k, n int64) string {
			var refusal *database.Refusal
			require.ErrorAs(s, s.store(db, "t", table.Changes{Inserted: []table.Row{{table.N(k), table.N(n)}}}), &refusal)
			return refusal.Reason
		}
		for k := range int64(4) {
			assert.Contains(s, reason(k+1, 5), "the write breaks a constraint of")
		}
		assert.Contains(s, reason(9, 1), "own_unique")
		assert.Contains(s, reason(9, 0), "own_check")
	})
}

func hostileFlags(flavor harness.Flavor, mode string) []string {
	flags := []string{
		"--sql-mode=" + mode, "--autocommit=0", "--completion-type=RELEASE", "--transaction-isolation=SERIALIZABLE",
		"--character-set-server=latin1", "--collation-server=latin1_swedish_ci", "--default-storage-engine=MyISAM",
		"--max-allowed-packet=6M", "--innodb-rollback-on-timeout", "--innodb-default-row-format=compact", "--max-error-count=0",
	}
	if flavor == harness.FlavorMariaDB {
		return append(flags, "--skip-character-set-client-handshake")
	}
	return flags
}

func TestGlobalSettingsChangeNothing(t *testing.T) {
	testenv.EachFlavor(t, func(t *testing.T, flavor harness.Flavor) {
		mode := "ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH"
		keyRequired := "sql_require_primary_key"
		if flavor == harness.FlavorMariaDB {
			mode += ",ORACLE,EMPTY_STRING_IS_NULL"
			keyRequired = "innodb_force_primary_key"
		}
		server := testenv.PrivateMySQL(t, flavor, harness.MySQLOptions{Flags: hostileFlags(flavor, mode), TimeZone: "Pacific/Marquesas"})
		address := server.URL(server.Addr)
		require.NoError(t, harness.ExecMySQL(t.Context(), address, `SET GLOBAL sql_select_limit = 1, GLOBAL sql_safe_updates = 1,
			GLOBAL foreign_key_checks = 0, GLOBAL unique_checks = 0, GLOBAL sql_auto_is_null = 1, GLOBAL max_join_size = 1, GLOBAL `+keyRequired+" = 1"))
		s := newSite(t, flavor, address)

		session := s.begin("stream")
		const text = `\'"😀`
		require.Equal(t, text+"4", s.ask(session, "SELECT concat(?, char_length(?))", text, text))
		require.Equal(t, "-09:30", s.ask(session, "SELECT @@time_zone"))
		_, err := session.ExecContext(t.Context(), "UPDATE _mergeq_tables SET name = repeat('x', 300)")
		require.ErrorContains(t, err, "Data too long")
		session.Release()

		s.exec("SET GLOBAL time_zone = '+05:45', GLOBAL " + keyRequired + " = 0") // The suite has a table without a key.
		session = s.begin("stream")
		require.Equal(t, "+05:45", s.ask(session, "SELECT @@time_zone"), "a connection from the pool follows the server's zone")
		session.Release()
		conform(t, address, databasetest.Features{})
	})
}

func TestOutagesAndFailoversPass(t *testing.T) {
	testenv.EachFlavor(t, func(t *testing.T, flavor harness.Flavor) {
		ctx := t.Context()
		server := testenv.PrivateMySQL(t, flavor, harness.MySQLOptions{Flags: []string{"--log-bin=binlog", "--server-id=1"}})
		admin := &site{T: t, url: server.URL(server.Addr), app: testenv.ConnectMySQL(t, server.URL(server.Addr))}
		address, _ := admin.newUser("ALL") // Without rights on the whole server, read_only holds for this user.
		engine := openEngine(t, address)
		begin := func() error {
			session, err := engine.Begin(ctx, "stream")
			if err == nil {
				session.Release()
			}
			return err
		}
		fillPool := func() {
			for range 3 {
				session, err := engine.Connect(ctx)
				require.NoError(t, err)
				defer session.Release()
			}
		}
		swap := engine.Dialect().SwapPairing("", "")

		server.Crash()
		require.ErrorContains(t, engine.Migrate(ctx), "connection refused")
		require.NoError(t, server.Start(ctx))
		require.NoError(t, engine.Migrate(ctx))

		fillPool()
		server.Crash()
		require.NoError(t, server.Start(ctx))
		require.NoError(t, begin(), "the first transaction after a restart")

		admin.exec("SET GLOBAL read_only = 1")
		require.NoError(t, engine.Migrate(ctx), "a server can start while the database is read-only")
		require.ErrorContains(t, begin(), "read-only")
		_, err := engine.Write(ctx, swap)
		require.ErrorContains(t, err, "read-only")
		admin.exec("SET GLOBAL read_only = 0")
		require.NoError(t, begin())

		// Connections keep this setting, as they would keep to a former primary.
		readOnly := map[harness.Flavor]string{harness.FlavorMySQL: "transaction_read_only", harness.FlavorMariaDB: "tx_read_only"}[flavor]
		admin.exec("SET GLOBAL " + readOnly + " = 1")
		fillPool()
		admin.exec("SET GLOBAL " + readOnly + " = 0")
		for range 3 {
			session, err := engine.Begin(ctx, testenv.Name())
			require.NoError(t, err)
			defer session.Release()
		}

		admin.exec("SET GLOBAL binlog_format = STATEMENT")
		require.ErrorContains(t, begin(), "set it to ROW or MIXED")
		admin.exec("SET GLOBAL binlog_format = MIXED")
		require.NoError(t, begin())
	})
}

func TestAUsedUpAutoIncrementIsNoRowsFault(t *testing.T) {
	onEachSite(t, func(s *site) {
		s.exec("CREATE TABLE t (id tinyint AUTO_INCREMENT PRIMARY KEY, k int NOT NULL UNIQUE); INSERT INTO t VALUES (127, 0)")
		db := database.New(s.engine)
		insert := func(id table.Value, k int64) error {
			return s.store(db, "t", table.Changes{Inserted: []table.Row{{id, table.N(k)}}})
		}
		err := insert(table.Value{State: table.Absent}, 1)
		require.Error(s, err)
		assert.NotErrorAs(s, err, new(*database.Refusal))
		assert.ErrorAs(s, insert(table.N(127), 1), new(*database.Refusal), "the write chose the number")
	})
}
