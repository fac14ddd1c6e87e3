// Package apptest runs mergeq inside a test, on real back ends, and calls it over HTTP.
package apptest

import (
	"context"
	"database/sql"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/database/postgres"
	"mergeq/database/sqlite"
	"mergeq/offsetstore"
	"mergeq/offsetstore/memory"
	"mergeq/offsetstore/redis"
	"mergeq/queue"
	"mergeq/queue/embedded"
	"mergeq/queue/kafka"
	"mergeq/service/pairing"
	"mergeq/test/testenv"
)

// A Stack is a choice of back ends.
type Stack struct {
	Name                   string
	Kafka, Redis, Postgres bool
}

// The stacks that tests run on.
var (
	Embedded = Stack{Name: "embedded"}
	Postgres = Stack{Name: "postgres", Postgres: true}
	Full     = Stack{Name: "kafka+redis+postgres", Kafka: true, Redis: true, Postgres: true}
)

// EachStack runs a test with nothing installed, and on Kafka, Redis and PostgreSQL.
func EachStack(t *testing.T, test func(*testing.T, *Install)) { each(t, test, Embedded, Full) }

// EachDatabase runs a test on SQLite and on PostgreSQL, with the embedded queue.
func EachDatabase(t *testing.T, test func(*testing.T, *Install)) { each(t, test, Embedded, Postgres) }

func each(t *testing.T, test func(*testing.T, *Install), stacks ...Stack) {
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
	in.openDatabase()
	in.openOffsets()
	in.openQueue()
	return in
}

func (in *Install) closeLater(c io.Closer, err error) {
	require.NoError(in.t, err)
	in.t.Cleanup(func() { require.NoError(in.t, c.Close()) })
}

func (in *Install) openDatabase() {
	var err error
	if in.Postgres {
		in.Database = testenv.Postgres(in.t)
		in.SQL, err = sql.Open("pgx", in.Database)
	} else {
		in.Database = filepath.Join(in.t.TempDir(), "tables.db")
		in.SQL, err = sql.Open("sqlite3", "file:"+in.Database+"?_journal_mode=WAL&_foreign_keys=on&_busy_timeout=10000&_txlock=immediate")
	}
	in.closeLater(in.SQL, err)
}

// OpenDB returns a new pool of connections, as a server has. The caller closes it.
func (in *Install) OpenDB() *database.DB {
	var engine database.Engine
	var err error
	if in.Postgres {
		engine, err = postgres.Open(in.Database, in.Namespace)
	} else {
		engine, err = sqlite.Open(in.Database, in.Namespace)
	}
	require.NoError(in.t, err)
	return database.New(engine)
}

func (in *Install) openOffsets() {
	if !in.Redis {
		in.Offsets = memory.New()
		return
	}
	store, err := redis.Open(testenv.Redis(in.t), in.Namespace)
	in.closeLater(store, err)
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
	in.closeLater(in.Queue, err)
}

// Exec runs statements as the application.
func (in *Install) Exec(statements string, args ...any) {
	in.t.Helper()
	_, err := in.SQL.ExecContext(in.t.Context(), statements, args...)
	require.NoError(in.t, err)
}

// Own returns the SQL name of one of mergeq's own tables.
func (in *Install) Own(name string) string {
	if in.Postgres {
		return in.Namespace + "." + name
	}
	return "_" + in.Namespace + "_" + name
}

// WipeRedis deletes the installation's keys.
func (in *Install) WipeRedis() {
	options, err := goredis.ParseURL(testenv.Redis(in.t))
	require.NoError(in.t, err)
	client, ctx := goredis.NewClient(options), context.Background()
	keys, err := client.Keys(ctx, in.Namespace+"*").Result()
	require.NoError(in.t, err)
	for _, key := range keys {
		require.NoError(in.t, client.Del(ctx, key).Err())
	}
	require.NoError(in.t, client.Close())
}

func (in *Install) deleteTopics() {
	admin, err := confluent.NewAdminClient(&confluent.ConfigMap{"bootstrap.servers": testenv.Kafka(in.t), "log_level": 0})
	require.NoError(in.t, err)
	defer admin.Close()
	metadata, err := admin.GetMetadata(nil, true, 30_000)
	require.NoError(in.t, err)
	var topics []string
	for topic := range metadata.Topics {
		if strings.HasPrefix(topic, in.Namespace+".") {
			topics = append(topics, topic)
		}
	}
	if len(topics) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		_, err = admin.DeleteTopics(ctx, topics)
		require.NoError(in.t, err)
	}
}
