package apptest

import (
	"database/sql"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/database/mysql"
	"mergeq/database/postgres"
	"mergeq/database/sqlite"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

// A DBMS describes one kind of database to the tests. To test another, add one here, and a Stack that has it.
type DBMS struct {
	// names are what tests call it, the most exact first.
	names []string
	// create makes an empty database, and returns its URL or path, and the application's connections to it.
	create func(*testing.T) (address string, application *sql.DB)
	// open opens it as a server does.
	open func(address, namespace string) (database.Engine, error)
	// ownName formats the SQL name of one of mergeq's own tables, from the namespace and the table.
	ownName string
}

var (
	sqliteDBMS = &DBMS{
		names:   []string{"sqlite"},
		create:  createSQLite,
		open:    func(path, namespace string) (database.Engine, error) { return sqlite.Open(path, namespace) },
		ownName: "_%s_%s",
	}
	postgresDBMS = &DBMS{
		names:   []string{"postgres"},
		create:  createPostgres,
		open:    func(url, namespace string) (database.Engine, error) { return postgres.Open(url, namespace) },
		ownName: "%s.%s",
	}
	mysqlDBMS   = flavorDBMS(harness.FlavorMySQL, "oracle-mysql")
	mariaDBDBMS = flavorDBMS(harness.FlavorMariaDB, "mariadb")
)

func createSQLite(t *testing.T) (string, *sql.DB) {
	const options = "?_journal_mode=WAL&_foreign_keys=on&_busy_timeout=10000&_txlock=immediate"
	path := filepath.Join(t.TempDir(), "tables.db")
	db, err := sql.Open("sqlite3", "file:"+path+options)
	require.NoError(t, err)
	return path, db
}

func createPostgres(t *testing.T) (string, *sql.DB) {
	url := testenv.Postgres(t)
	db, err := sql.Open("pgx", url)
	require.NoError(t, err)
	return url, db
}

func flavorDBMS(flavor harness.Flavor, name string) *DBMS {
	return &DBMS{
		names: []string{name, "mysql"},
		create: func(t *testing.T) (string, *sql.DB) {
			url := testenv.FlavorDatabase(t, flavor)
			return url, connectMySQL(t, url)
		},
		open:    func(url, namespace string) (database.Engine, error) { return mysql.Open(url, namespace) },
		ownName: "_%s_%s",
	}
}

// connectMySQL lets "name" and || mean what they do in the other databases, so that tests can share their SQL.
func connectMySQL(t *testing.T, url string) *sql.DB {
	db, err := harness.OpenMySQL(url, "ANSI_QUOTES", "PIPES_AS_CONCAT")
	require.NoError(t, err)
	return db
}

// OnPrivate returns the stack with its database on a private server, which the test may reconfigure or break.
func (s Stack) OnPrivate(server *harness.MySQL) Stack {
	private := *s.DBMS
	private.create = func(t *testing.T) (string, *sql.DB) {
		url := server.URL(server.Addr)
		return url, connectMySQL(t, url)
	}
	s.DBMS = &private
	return s
}

// IsDatabase reports whether a list, with commas between its names, has only names that Is knows.
func IsDatabase(list string) bool {
	for name := range strings.SplitSeq(list, ",") {
		if !slices.ContainsFunc(Databases, func(s Stack) bool { return slices.Contains(s.DBMS.names, name) }) {
			return false
		}
	}
	return true
}

// Is reports whether the database is in a list, with commas between its names. They are "sqlite", "postgres", and
// "mysql", which is both "oracle-mysql" and "mariadb". Any other name is a mistake in the test, and panics.
func (s Stack) Is(list string) bool {
	if !IsDatabase(list) {
		panic("apptest: " + list + " is not a list of databases")
	}
	return slices.ContainsFunc(strings.Split(list, ","), func(name string) bool { return slices.Contains(s.DBMS.names, name) })
}

// ByDatabase holds a text, such as a statement, for each name that Is knows.
type ByDatabase map[string]string

// Pick returns the text under the most exact name of the installation's database, and fails the test if there is none.
func (in *Install) Pick(texts ByDatabase) string {
	in.t.Helper()
	for _, name := range in.DBMS.names {
		if text, ok := texts[name]; ok {
			return text
		}
	}
	require.FailNow(in.t, "the test has no text for "+in.DBMS.names[0])
	return ""
}
