// Package apptest runs mergeq inside a test, on real back ends, and calls it over HTTP.
//
// An Install is one queue, offset store and database (install.go). Any number of Servers can start on it, each
// with its own service and connections, as separate processes would have (server.go). A Table is a short way to
// call one table's routes (table.go). What differs between databases is in dbms.go.
// The methods fail the test on an error, and all is removed after the test.
package apptest

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/offsetstore"
	"mergeq/offsetstore/memory"
	"mergeq/offsetstore/redis"
	"mergeq/queue"
	"mergeq/queue/embedded"
	"mergeq/queue/kafka"
	"mergeq/service/pairing"
	"mergeq/test/harness"
	"mergeq/test/harness/kafkaadmin"
	"mergeq/test/testenv"
)

// A Stack is a choice of back ends.
type Stack struct {
	Name         string
	Kafka, Redis bool
	DBMS         *DBMS
}

// The stacks that tests run on.
var (
	Embedded  = Stack{Name: "embedded", DBMS: sqliteDBMS}
	Postgres  = Stack{Name: "postgres", DBMS: postgresDBMS}
	MySQL     = Stack{Name: "mysql", DBMS: mysqlDBMS}
	MariaDB   = Stack{Name: "mariadb", DBMS: mariaDBDBMS}
	Full      = Stack{Name: "kafka+redis+postgres", Kafka: true, Redis: true, DBMS: postgresDBMS}
	FullMySQL = Stack{Name: "kafka+redis+mysql", Kafka: true, Redis: true, DBMS: mysqlDBMS}
)

// Databases has a stack for each database, with the embedded queue.
var Databases = []Stack{Embedded, Postgres, MySQL, MariaDB}

// EachStack runs a test on every queue, offset store and database. Kafka is the slow part, and MariaDB shares
// MySQL's engine, so it goes with the embedded queue.
func EachStack(t *testing.T, test func(*testing.T, *Install)) {
	Each(t, test, Embedded, Full, FullMySQL, MariaDB)
}

// EachDatabase runs a test on SQLite, PostgreSQL, MySQL and MariaDB, with the embedded queue.
func EachDatabase(t *testing.T, test func(*testing.T, *Install)) { Each(t, test, Databases...) }

// EachServer runs a test on the databases that are servers, and so have users, row locks and several writers.
func EachServer(t *testing.T, test func(*testing.T, *Install)) {
	Each(t, test, Postgres, MySQL, MariaDB)
}

// EachMySQL runs a test on MySQL and on MariaDB, with the embedded queue.
func EachMySQL(t *testing.T, test func(*testing.T, *Install)) { Each(t, test, MySQL, MariaDB) }

// EachPrivateMySQL is EachMySQL on servers of the test's own, whose global settings it may change.
func EachPrivateMySQL(t *testing.T, options harness.MySQLOptions, test func(*testing.T, *Install)) {
	stacks := map[harness.Flavor]Stack{harness.FlavorMySQL: MySQL, harness.FlavorMariaDB: MariaDB}
	testenv.EachFlavor(t, func(t *testing.T, flavor harness.Flavor) {
		test(t, New(t, stacks[flavor].OnPrivate(testenv.PrivateMySQL(t, flavor, options))))
	})
}

// Each runs a test on some stacks, with a new installation for each.
func Each(t *testing.T, test func(*testing.T, *Install), stacks ...Stack) {
	t.Helper()
	for _, stack := range stacks {
		t.Run(stack.Name, func(t *testing.T) { test(t, New(t, stack)) })
	}
}

// An Install is one set of back ends, which any number of servers can share. It is removed after the test.
type Install struct {
	Stack
	Namespace string
	Queue     queue.Queue
	Offsets   offsetstore.Store
	// Database is the URL or path that servers started from now on use.
	Database string
	// Site is where servers started from now on believe that they find the back ends.
	Site pairing.Site
	// SQL is the application's own access to the database.
	SQL *sql.DB

	t *testing.T
}

// New returns an Install with no tables and no server.
func New(t *testing.T, stack Stack) *Install {
	t.Helper()
	in := &Install{Stack: stack, Namespace: testenv.Name(), t: t}
	in.Site = pairing.Site{Database: "database-of-" + in.Namespace, Queue: "queue-of-" + in.Namespace}
	in.Database, in.SQL = stack.DBMS.create(t)
	in.closeLater(in.SQL)
	in.openOffsets()
	in.openQueue()
	return in
}

// Environ returns the variables that put the built mergeq program on a new installation of the stack.
// The embedded stack needs none: the program keeps it in its working folder.
func (s Stack) Environ(t *testing.T) []string {
	t.Helper()
	if s == Embedded {
		return nil
	}
	in := New(t, s)
	env := []string{"MERGEQ_DATABASE=" + in.Database, "MERGEQ_NAMESPACE=" + in.Namespace}
	if s.Kafka {
		env = append(env, "MERGEQ_KAFKA="+testenv.Kafka(t))
	} else {
		env = append(env, "MERGEQ_DATA_DIR="+t.TempDir())
	}
	if s.Redis {
		env = append(env, "MERGEQ_REDIS="+testenv.Redis(t))
	}
	return env
}

// closeLater closes c after the test.
func (in *Install) closeLater(c io.Closer) {
	in.t.Cleanup(func() { require.NoError(in.t, c.Close()) })
}

// OpenDB returns a new pool of connections, as a server has. The caller closes it.
func (in *Install) OpenDB() *database.DB {
	engine, err := in.DBMS.open(in.Database, in.Namespace)
	require.NoError(in.t, err)
	return database.New(engine)
}

func (in *Install) openOffsets() {
	if !in.Redis {
		in.Offsets = memory.New()
		return
	}
	store, err := redis.Open(testenv.Redis(in.t), in.Namespace)
	require.NoError(in.t, err)
	in.closeLater(store)
	in.Offsets = store
	in.t.Cleanup(in.WipeRedis)
}

func (in *Install) openQueue() {
	var err error
	if in.Kafka {
		in.Queue, err = kafka.Open(kafka.Config{Brokers: testenv.Kafka(in.t), Group: in.Namespace, Log: logger(in.t)})
		in.t.Cleanup(in.deleteTopics)
	} else {
		in.Queue, err = embedded.Open(in.t.TempDir())
	}
	require.NoError(in.t, err)
	in.closeLater(in.Queue)
}

// Exec runs statements as the application.
func (in *Install) Exec(statements string, args ...any) {
	in.t.Helper()
	_, err := in.SQL.ExecContext(in.t.Context(), statements, args...)
	require.NoError(in.t, err)
}

// Own returns the SQL name of one of mergeq's own tables.
func (in *Install) Own(name string) string {
	return fmt.Sprintf(in.DBMS.ownName, in.Namespace, name)
}

// WipeRedis deletes the installation's keys.
func (in *Install) WipeRedis() {
	require.NoError(in.t, harness.DeleteRedisKeys(context.Background(), testenv.Redis(in.t), in.Namespace))
}

func (in *Install) deleteTopics() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	require.NoError(in.t, kafkaadmin.DeleteTopics(ctx, testenv.Kafka(in.t), in.Namespace))
}
