package offsets

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/checkpoint"
	"mergeq/service/update"
	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

const fourPartitions = `{"partitions": 4, "key": ["k"], "columns": [{"name": "k", "type": "text"}, {"name": "n", "type": "int", "merge": "sum"}]}`

// inGroups makes a server split any backlog, and update so many groups at once.
func inGroups(atOnce int) func(*apptest.Options) {
	return func(o *apptest.Options) { o.Service.Parallelism = update.Parallelism{Groups: atOnce, GroupWrites: 1} }
}

// addToKeys returns writes that add n to each of 40 keys, which cover every partition.
func addToKeys(n int) string {
	var body strings.Builder
	for k := range 40 {
		fmt.Fprintf(&body, `{"id": "e%d", "k": "k%d", "n": %d}`, k, k, n)
	}
	return body.String()
}

func declareWide(s *apptest.Server, fields string) apptest.Table {
	return s.Declare("t", apptest.With(fourPartitions, `"unknown_fields": "ignore"`+fields))
}

// batchWidths returns how many partitions each batch in the history held.
func batchWidths(table apptest.Table) []int {
	var widths []int
	for _, event := range table.Get("/updates?kind=update&limit=1000").Get("updates").Array() {
		widths = append(widths, len(event.Get("partitions").Array()))
	}
	return widths
}

func requireEachSum(t *testing.T, table apptest.Table, n int) {
	t.Helper()
	require.Equal(t, 40, strings.Count(table.Rows(), fmt.Sprintf(`"n":%d}`, n)), table.Rows())
}

// A meetingQueue holds up the reads of single partitions until so many have begun, and then until open is closed.
type meetingQueue struct {
	queue.Queue
	*meeting
}

type meeting struct {
	missing   atomic.Int32
	met, open chan struct{}
}

func newMeeting(readers int32) *meeting {
	m := &meeting{met: make(chan struct{}), open: make(chan struct{})}
	m.missing.Store(readers)
	return m
}

func (m *meeting) attend(o *apptest.Options) { o.Service.Queue = meetingQueue{o.Service.Queue, m} }

func (m *meeting) await(t *testing.T) {
	select {
	case <-m.met:
	case <-time.After(30 * time.Second):
		close(m.open)
		t.Fatal("the groups did not run side by side")
	}
}

func (q meetingQueue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	if len(spans) == 1 {
		if q.missing.Add(-1) == 0 {
			close(q.met)
		}
		select {
		case <-q.open:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return q.Queue.Read(ctx, topic, spans, visit)
}

// updateInBackground returns a function that waits for the update's report.
func updateInBackground(t *testing.T, table apptest.Table) func() update.Report {
	var report update.Report
	var running sync.WaitGroup
	running.Go(func() {
		var err error
		report, err = table.Server.Service.Updater.Update(t.Context(), table.Name, update.Options{})
		assert.NoError(t, err)
	})
	t.Cleanup(running.Wait)
	return func() update.Report {
		running.Wait()
		return report
	}
}

func TestGroupsOfTwoServersRunSideBySide(t *testing.T) {
	apptest.Each(t, func(t *testing.T, in *apptest.Install) {
		in.Exec("CREATE TABLE t (k " + keyType(in) + " PRIMARY KEY, n bigint CHECK (n >= 0))")
		all := newMeeting(4)
		first := declareWide(in.Start(inGroups(2), all.attend), "")
		second := in.Start(inGroups(2), all.attend).Table("t")
		first.Write(addToKeys(1))
		first.Write(addToKeys(-5))
		first.Write(addToKeys(2))

		waitFirst, waitSecond := updateInBackground(t, first), updateInBackground(t, second)
		all.await(t)
		close(all.open)
		a, b := waitFirst(), waitSecond()

		requireEachSum(t, first, 3)
		assert.True(t, a.Complete && b.Complete)
		assert.Positive(t, a.Writes)
		assert.Positive(t, b.Writes)
		assert.EqualValues(t, 120, a.Writes+b.Writes)
		assert.Equal(t, queue.Span{Partition: 3, From: 0, To: 3}, a.Partitions[3])
		assert.Equal(t, []int{1, 1, 1, 1}, batchWidths(first))
		assert.EqualValues(t, a.Rejected+b.Rejected, a.Checkpoint.LastRejectID)
		assert.Zero(t, first.Get("/depth").Get("depth").Int())
	}, apptest.Postgres, apptest.Full, apptest.MySQL, apptest.FullMySQL, apptest.MariaDB)
}

func TestGroupsNumberTheirRejectsOnce(t *testing.T) {
	apptest.EachServer(t, func(t *testing.T, in *apptest.Install) {
		in.Exec("CREATE TABLE t (k " + keyType(in) + " PRIMARY KEY, n bigint CHECK (n >= 0))")
		all := newMeeting(4)
		table := declareWide(in.Start(inGroups(4), all.attend), "")
		table.Write(addToKeys(1))
		table.Write(addToKeys(-5))
		wait := updateInBackground(t, table)
		all.await(t)
		close(all.open)

		report := wait()
		requireEachSum(t, table, 1)
		assert.Equal(t, []int{1, 1, 1, 1}, batchWidths(table))
		assert.EqualValues(t, 40, report.Checkpoint.Rejects)
		assert.EqualValues(t, 40, report.Checkpoint.LastRejectID)
	})
}

func TestAKeyThatIsReusedInAnotherGroupAppliesOnce(t *testing.T) {
	apptest.EachServer(t, func(t *testing.T, in *apptest.Install) {
		all := newMeeting(4)
		table := declareWide(in.Start(inGroups(4), all.attend), "")
		for k := range 40 {
			table.Write(fmt.Sprintf(`{"k": "k%d", "n": 1}`, k), "Idempotency-Key", "same")
		}
		wait := updateInBackground(t, table)
		all.await(t)
		close(all.open)

		report := wait()
		assert.EqualValues(t, 39, report.Rejected)
		assert.EqualValues(t, 1, report.Rows.Inserted)
	})
}

func TestGroupsDropRepeatedIDsAndKeys(t *testing.T) {
	apptest.EachServer(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start(inGroups(4), func(o *apptest.Options) { o.Service.Budget = apply.Budget{Bytes: 1 << 10, Time: 5 * time.Second} })
		stream := server.DeclareStream("s", `{"id": "id", "partitions": 4, "partition_by": "k"}`)
		table := server.Declare("t", strings.Replace(fourPartitions, `"partitions": 4`, `"stream": "s"`, 1))
		for range 2 {
			stream.Write(addToKeys(1), "Idempotency-Key", "first")
			stream.Write(addToKeys(7))
			stream.Update()
		}
		requireEachSum(t, table, 1)
		assert.Greater(t, len(batchWidths(stream)), 4)
		assert.NotContains(t, batchWidths(stream), 4)
	})
}

// awaitStreamWaiter returns once a transaction is waiting for the groups of the stream "t" to end.
func awaitStreamWaiter(t *testing.T, in *apptest.Install) {
	// InnoDB shares a row with nobody new while another waits to have it alone.
	fenceIsSkipped := "SELECT count(*) = 0 FROM " + in.Own("fences") + " WHERE name = 't' "
	query := in.Pick(apptest.ByDatabase{
		"postgres": `SELECT count(*) > 0 FROM pg_locks JOIN pg_database d ON d.oid = database
			WHERE locktype = 'advisory' AND NOT granted AND datname = current_database()`,
		"oracle-mysql": fenceIsSkipped + "FOR SHARE SKIP LOCKED",
		"mariadb":      fenceIsSkipped + "LOCK IN SHARE MODE SKIP LOCKED",
	})
	until(t, true, func() (waiting bool) {
		require.NoError(t, in.SQL.QueryRowContext(t.Context(), query).Scan(&waiting))
		return waiting
	})
}

func TestAPauseWaitsForGroupsAndStopsTheRest(t *testing.T) {
	apptest.EachServer(t, func(t *testing.T, in *apptest.Install) {
		two := newMeeting(2)
		table := declareWide(in.Start(inGroups(2), two.attend), "")
		other := in.Start().Table("t")
		table.Write(addToKeys(1))
		wait := updateInBackground(t, table)
		two.await(t)

		var pausing sync.WaitGroup
		pausing.Go(func() {
			_, err := other.Server.Service.Admin.SetPaused(t.Context(), "t", nil, true)
			assert.NoError(t, err)
		})
		awaitStreamWaiter(t, in)
		close(two.open)
		pausing.Wait()

		assert.False(t, wait().Complete)
		assert.Equal(t, []int{1, 1}, batchWidths(table))
		other.Do(http.StatusOK, http.MethodPost, "/resume", "")
		other.Update()
		requireEachSum(t, table, 1)
	})
}

func TestAServerThatLosesTheTurnTakesTheFreeGroups(t *testing.T) {
	testenv.Slow(t)
	apptest.EachServer(t, func(t *testing.T, in *apptest.Install) {
		table := declareWide(in.Start(inGroups(1)), `, "auto_update": {"at_depth": 4}`)
		// The test plays a server that keeps taking the turn, and applies nothing.
		claim := func() {
			tx, err := table.Server.DB.Begin(t.Context(), "t")
			require.NoError(t, err)
			defer tx.Release()
			tx.Checkpoint.LastClaim = time.Now()
			require.NoError(t, tx.Commit(t.Context()))
		}
		table.Write(addToKeys(1))
		require.Eventually(t, func() bool {
			claim()
			return len(batchWidths(table)) == 4
		}, 30*time.Second, 10*time.Millisecond)
		requireEachSum(t, table, 1)
	})
}

func TestHelpKeepsToBounds(t *testing.T) {
	apptest.EachServer(t, func(t *testing.T, in *apptest.Install) {
		table := declareWide(in.Start(inGroups(1)), "")
		table.Write(addToKeys(1))

		table.Server.Service.Updater.Help(t.Context(), "t", update.Options{MaxRecords: 1})
		assert.Empty(t, batchWidths(table))
		table.Server.Service.Updater.Help(t.Context(), "t", update.Options{})
		requireEachSum(t, table, 1)
	})
}

func TestOnlyIndependentRowsAreUpdatedInGroups(t *testing.T) {
	// KEY_TYPE stands for keyType.
	const plain = "CREATE TABLE t (k KEY_TYPE PRIMARY KEY, other int, n bigint); "
	const hashed = "CREATE TABLE t (k KEY_TYPE PRIMARY KEY, n bigint) PARTITION BY "
	for _, test := range []struct {
		name, setup, fields string
		// only lists the databases that the case is for, if not all.
		only   string
		groups bool
	}{
		{name: "a plain index", setup: plain + "CREATE INDEX i ON t (n)", groups: true},
		{name: "a partitioned table", only: "postgres", groups: true,
			setup: hashed + "HASH (k); CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0)"},
		{name: "a table partitioned by key", only: "mysql", groups: true, setup: hashed + "KEY (k) PARTITIONS 2"},
		{name: "a unique index", setup: plain + "CREATE UNIQUE INDEX i ON t (other)"},
		{name: "a unique expression", only: "postgres,oracle-mysql", setup: plain + "CREATE UNIQUE INDEX i ON t ((lower(k)))"},
		{name: "a unique prefix", only: "mysql", setup: plain + "CREATE UNIQUE INDEX i ON t (k(8))"},
		{name: "an exclusion", only: "postgres", setup: plain + "ALTER TABLE t ADD EXCLUDE (other WITH =)"},
		{name: "a self-reference", setup: plain + "ALTER TABLE t ADD parent KEY_TYPE, ADD FOREIGN KEY (parent) REFERENCES t (k)"},
		{name: "a child", setup: plain + "CREATE TABLE child (k KEY_TYPE, FOREIGN KEY (k) REFERENCES t (k))"},
		{name: "a trigger function", only: "postgres",
			setup: plain + "CREATE TRIGGER s BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()"},
		{name: "a trigger", only: "mysql", setup: plain + "CREATE TRIGGER s BEFORE UPDATE ON t FOR EACH ROW SET NEW.other = 1"},
		{name: "its own ids", setup: plain, fields: `, "id": "id"`},
	} {
		for _, stack := range []apptest.Stack{apptest.Postgres, apptest.MySQL, apptest.MariaDB} {
			if test.only != "" && !stack.Is(test.only) {
				continue
			}
			t.Run(stack.Name+"/"+test.name, func(t *testing.T) {
				in := apptest.New(t, stack)
				in.Exec(strings.ReplaceAll(test.setup, "KEY_TYPE", keyType(in)))
				table := declareWide(in.Start(inGroups(2)), test.fields)
				table.Write(addToKeys(1))
				assert.EqualValues(t, 40, table.Update().Get("rows.inserted").Int())
				assert.Equal(t, test.groups, len(batchWidths(table)) == 4)
			})
		}
	}
}

func TestAnotherProducersRecordIsAppliedSerially(t *testing.T) {
	apptest.EachServer(t, func(t *testing.T, in *apptest.Install) {
		table := declareWide(in.Start(inGroups(4)), "")
		for p := range 4 {
			require.NoError(t, in.Queue.Append(t.Context(), in.Namespace+".t", []queue.Record{{Partition: p, Value: []byte(addToKeys(1))}}))
		}
		table.Update()
		requireEachSum(t, table, 4)
		assert.Equal(t, []int{4}, batchWidths(table))
	})
}

func TestASmallBacklogTakesOneTransaction(t *testing.T) {
	apptest.EachServer(t, func(t *testing.T, in *apptest.Install) {
		table := declareWide(in.Start(), "")
		table.Write(addToKeys(1))
		table.Update()
		assert.Equal(t, []int{4}, batchWidths(table))
	})
}

// A group's batch ends early once it holds very many keys, and must not pass the records that it has not read.
func TestGroupsApplyMoreKeyedRecordsThanOneBatchTakes(t *testing.T) {
	testenv.Slow(t)
	const keyed = 40_000
	apptest.EachServer(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start(inGroups(2))
		table := declareWide(server, "")
		revision := server.Service.Catalog.Cached("t").Revision
		records := []queue.Record{{Partition: 1, Value: []byte(`{"k": "b", "n": 1}`), Revision: revision}}
		for i := range keyed {
			records = append(records, queue.Record{Value: []byte(`{"k": "a", "n": 1}`), Revision: revision, IdempotencyKey: fmt.Sprint(i)})
		}
		require.NoError(t, in.Queue.Append(t.Context(), in.Namespace+".t", records))

		table.Update()
		assert.JSONEq(t, fmt.Sprintf(`[{"k": "a", "n": %d}, {"k": "b", "n": 1}]`, keyed), table.Rows())
		assert.GreaterOrEqual(t, len(batchWidths(table)), 3)
		assert.NotContains(t, batchWidths(table), 4)
	})
}

// The groups of one stream can take all of a server's slots, so they must not keep those while the stream is locked.
func TestALockedStreamHoldsUpNoOtherStreamsGroups(t *testing.T) {
	apptest.EachServer(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start(inGroups(checkpoint.MaxGroupTransactions))
		locked := server.Declare("t", strings.Replace(fourPartitions, `"partitions": 4`, `"partitions": 16, "unknown_fields": "ignore"`, 1))
		free := server.Declare("u", apptest.With(fourPartitions, `"unknown_fields": "ignore"`))
		locked.Write(addToKeys(1))
		tx, err := server.DB.Begin(t.Context(), "t") // The test plays another server.
		require.NoError(t, err)
		defer tx.Release()

		wait := updateInBackground(t, locked)
		const rounds = 3
		for range rounds {
			free.Write(addToKeys(1))
			free.Update()
		}
		require.NoError(t, tx.Commit(t.Context()), "the other stream waited until the lock's holder was evicted")
		assert.True(t, wait().Complete)
		requireEachSum(t, locked, 1)
		requireEachSum(t, free, rounds)
	})
}
