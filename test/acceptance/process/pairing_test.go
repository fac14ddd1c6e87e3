package process

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/test/apptest"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

const counterPath = "/v1/tables/t"

// count queues a write that adds 1 to the counter's only row.
func (s *server) count(t *testing.T) {
	t.Helper()
	s.call(t, 202, post, counterPath+"/writes", `{"k":"a","n":1}`)
}

// requireCount updates the counter, and checks its only row.
func (s *server) requireCount(t *testing.T, want int) {
	t.Helper()
	s.call(t, 200, post, counterPath+"/update", "")
	rows := gjson.Get(s.call(t, 200, get, counterPath+"/rows", ""), "rows").Array()
	require.Len(t, rows, 1)
	require.EqualValues(t, want, rows[0].Get("n").Int())
}

// awaitStatus repeats a request until it gets a status.
func (s *server) awaitStatus(t *testing.T, status int, method, path, body string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		reply, err := s.Do(t.Context(), method, path, body)
		require.NoError(c, err)
		require.Equal(c, status, reply.Status)
	}, time.Minute, 50*time.Millisecond)
}

// startCounting starts a server whose counter has one write applied.
func startCounting(t *testing.T, flags ...string) *server {
	t.Helper()
	s := serve(t, nil, flags...)
	s.call(t, 201, put, counterPath, apptest.Counter)
	s.count(t)
	s.requireCount(t, 1)
	return s
}

// requireRefusal returns what a server says as it refuses to start.
func requireRefusal(t *testing.T, flags ...string) string {
	t.Helper()
	refused, err := harness.NewServer(harness.ServerOptions{Program: program(t), Dir: t.TempDir(), Flags: flags})
	require.NoError(t, err)
	t.Cleanup(func() { refused.Kill() })
	require.ErrorIs(t, refused.Start(t.Context()), harness.ErrExited)
	require.Error(t, refused.Wait())
	for _, part := range []string{"do not belong together", "--namespace", "mergeq adopt"} {
		require.Contains(t, refused.Log(), part)
	}
	return refused.Log()
}

func adopt(t *testing.T, flags ...string) string {
	t.Helper()
	output, err := harness.Run(command(t, append([]string{"adopt"}, flags...)...))
	require.NoError(t, err)
	return output
}

// onKafka returns the flags of a deployment on an installation's Kafka and Redis.
func onKafka(t *testing.T, in *apptest.Install, database string) []string {
	return []string{"--namespace", in.Namespace, "--kafka", testenv.Kafka(t), "--redis", testenv.Redis(t), "--database", database}
}

func databaseName(t *testing.T, address string) string {
	parsed, err := url.Parse(address)
	require.NoError(t, err)
	return strings.TrimPrefix(parsed.Path, "/")
}

// overwritePostgres makes one database a copy of another, which nobody may be using.
func overwritePostgres(t *testing.T, to, from string) {
	server := testenv.PostgresServer(t)
	require.NoError(t, harness.DropDatabase(t.Context(), server, databaseName(t, to)))
	create := "CREATE DATABASE " + databaseName(t, to) + " TEMPLATE " + databaseName(t, from)
	require.NoError(t, harness.ExecPostgres(t.Context(), server, create))
}

// copyPostgres returns the URL of a new copy of a database.
func copyPostgres(t *testing.T, from string) string {
	to := testenv.Postgres(t)
	overwritePostgres(t, to, from)
	return to
}

func TestCopyOfTheDatabaseIsRefused(t *testing.T) {
	t.Parallel()
	in := apptest.New(t, apptest.Full)
	startCounting(t, onKafka(t, in, in.Database)...).stop()
	staging := copyPostgres(t, in.Database)

	message := requireRefusal(t, onKafka(t, in, staging)...)
	for _, found := range []string{testenv.Kafka(t), databaseName(t, staging), databaseName(t, in.Database)} {
		require.Contains(t, message, found)
	}
	require.NotContains(t, message, "@", "no credentials are shown")

	production := serve(t, nil, onKafka(t, in, in.Database)...)
	production.count(t)
	apart := apptest.New(t, apptest.Full)
	second := serve(t, nil, onKafka(t, apart, staging)...)
	second.call(t, 201, put, counterPath, apptest.Counter)
	second.call(t, 202, post, counterPath+"/writes", `{"k":"a","n":100}`)
	second.requireCount(t, 101)
	production.requireCount(t, 2)
}

func TestSecondDatabaseOnOneKafkaIsRefused(t *testing.T) {
	t.Parallel()
	in := apptest.New(t, apptest.Stack{Kafka: true, DBMS: apptest.Embedded.DBMS})
	flags := []string{"--namespace", in.Namespace, "--kafka", testenv.Kafka(t)}
	first := startCounting(t, flags...)
	first.count(t)
	require.Contains(t, requireRefusal(t, flags...), "the queue belongs with another database")
	first.requireCount(t, 2)
}

func TestSecondQueueOnOneDatabaseIsRefused(t *testing.T) {
	t.Parallel()
	database := testenv.Postgres(t)
	first := startCounting(t, "--database", database, "--data-dir", t.TempDir())
	first.count(t)
	require.Contains(t, requireRefusal(t, "--database", database, "--data-dir", t.TempDir()), "the database belongs with another queue")
	first.requireCount(t, 2)
}

func TestMySQLStaysPairedAcrossAKillAndARestart(t *testing.T) {
	t.Parallel()
	testenv.EachFlavor(t, func(t *testing.T, flavor harness.Flavor) {
		database, dir := testenv.FlavorDatabase(t, flavor), t.TempDir()
		s := startCounting(t, "--database", database, "--data-dir", dir)
		s.count(t)
		s.Kill()
		require.NoError(t, s.Start(t.Context()))
		s.requireCount(t, 2)
		s.count(t)
		s.stop()

		message := requireRefusal(t, "--database", database, "--data-dir", t.TempDir())
		require.Contains(t, message, "the database belongs with another queue")
		require.Contains(t, message, databaseName(t, database))
		require.NotContains(t, message, "@", "no credentials are shown")
		otherFlags := []string{"--database", testenv.FlavorDatabase(t, flavor), "--data-dir", dir}
		require.Contains(t, requireRefusal(t, otherFlags...), "the queue belongs with another database")

		s = serve(t, nil, "--database", database, "--data-dir", dir)
		s.requireCount(t, 3)
		s.stop()
		var stored int
		require.NoError(t, testenv.ConnectMySQL(t, database).QueryRowContext(t.Context(), "SELECT n FROM t").Scan(&stored))
		require.Equal(t, 3, stored)

		require.Contains(t, adopt(t, otherFlags...), "They now belong together")
		adopted := serve(t, nil, otherFlags...)
		adopted.call(t, 201, put, counterPath, apptest.Counter)
		adopted.requireCount(t, 3)
	})
}

func TestPostgresRestoredInPlaceCatchesUp(t *testing.T) {
	t.Parallel()
	in := apptest.New(t, apptest.Full)
	flags := onKafka(t, in, in.Database)
	startCounting(t, flags...).stop()
	backup := copyPostgres(t, in.Database)
	s := serve(t, nil, flags...)
	s.count(t)
	s.requireCount(t, 2)

	overwritePostgres(t, in.Database, backup)
	s.count(t)
	s.awaitStatus(t, 200, post, counterPath+"/update", "")
	s.requireCount(t, 3)
	s.awaitStatus(t, 200, post, counterPath+"/trim", "")
	s.stop()
	serve(t, nil, flags...).requireCount(t, 3)
}

func TestSQLiteRestoredInAMovedFolderCatchesUp(t *testing.T) {
	t.Parallel()
	dir, moved := t.TempDir(), filepath.Join(t.TempDir(), "moved")
	startCounting(t, "--data-dir", dir).stop()
	backup, err := os.ReadFile(filepath.Join(dir, "tables.db"))
	require.NoError(t, err)
	s := serve(t, nil, "--data-dir", dir)
	s.count(t)
	s.requireCount(t, 2)
	s.stop()

	require.NoError(t, os.CopyFS(moved, os.DirFS(dir)))
	require.NoError(t, os.WriteFile(filepath.Join(moved, "tables.db"), backup, 0o600))
	serve(t, nil, "--data-dir", moved).requireCount(t, 2)
}

func TestAdoptMovesTheQueueToACopyAndBack(t *testing.T) {
	t.Parallel()
	in := apptest.New(t, apptest.Full)
	oldFlags := onKafka(t, in, in.Database)
	startCounting(t, oldFlags...).stop()
	newFlags := onKafka(t, in, copyPostgres(t, in.Database))
	former := serve(t, nil, oldFlags...)
	former.count(t)
	require.Contains(t, adopt(t, oldFlags...), "nothing was changed")

	require.Contains(t, adopt(t, newFlags...), "They now belong together")
	former.awaitStatus(t, 503, get, "/readyz", "")
	refusal := former.call(t, 503, post, counterPath+"/writes", `{"k":"a","n":100}`)
	require.Equal(t, "no", gjson.Get(refusal, "queued").String())
	require.Contains(t, refusal, "mergeq adopt")
	for _, route := range []string{"/update", "/trim", "/pause"} {
		require.Contains(t, former.call(t, 503, post, counterPath+route, ""), "do not belong together")
	}

	adopted := serve(t, nil, newFlags...)
	adopted.count(t)
	adopted.requireCount(t, 3)

	adopt(t, oldFlags...)
	adopted.awaitStatus(t, 503, get, "/readyz", "")
	former.awaitStatus(t, 200, get, "/readyz", "")
	former.requireCount(t, 3)
}

func TestAdoptedQueueThatLacksTheCheckpointIsAGap(t *testing.T) {
	t.Parallel()
	database := "sqlite:" + filepath.Join(t.TempDir(), "app.db")
	startCounting(t, "--database", database).stop()
	flags := []string{"--database", database, "--data-dir", t.TempDir()}
	adopt(t, flags...)

	s := serve(t, nil, flags...)
	require.Equal(t, "replaced", gjson.Get(s.call(t, 409, post, counterPath+"/update", ""), "gap.cause").String())
	s.awaitStatus(t, 200, post, counterPath+"/seek", `{"to": "earliest", "force": true}`) // The topic is made in the background.
	s.count(t)
	s.requireCount(t, 2)
}

func TestAdoptedBackupThatIsOlderThanATrimIsAGap(t *testing.T) {
	t.Parallel()
	dir, backups := t.TempDir(), t.TempDir()
	startCounting(t, "--data-dir", dir).stop()
	require.NoError(t, os.CopyFS(backups, os.DirFS(dir)))
	s := serve(t, nil, "--data-dir", dir)
	s.count(t)
	s.requireCount(t, 2)
	s.call(t, 200, post, counterPath+"/trim", "")
	s.stop()

	flags := []string{"--data-dir", dir, "--database", "sqlite:" + filepath.Join(backups, "tables.db")}
	require.Contains(t, requireRefusal(t, flags...), "the database is behind the queue")
	adopt(t, flags...)
	failure := serve(t, nil, flags...).call(t, 409, post, counterPath+"/update", "")
	require.Equal(t, "expired", gjson.Get(failure, "gap.cause").String())
}

func TestAdoptingDatabaseAppliesWhatTheQueueStillHolds(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := startCounting(t, "--data-dir", dir)
	first.count(t)
	first.stop()
	flags := []string{"--data-dir", dir, "--database", "sqlite:" + filepath.Join(t.TempDir(), "new.db")}
	adopt(t, flags...)

	s := serve(t, nil, flags...)
	s.call(t, 201, put, counterPath, apptest.Counter)
	s.requireCount(t, 2)
}

func TestPairingIsStoredUnderAPublication(t *testing.T) {
	t.Parallel()
	in := apptest.New(t, apptest.Postgres)
	in.Exec("CREATE PUBLICATION everything FOR ALL TABLES")
	in.Start().Do(http.StatusOK, get, "/readyz", "")
}
