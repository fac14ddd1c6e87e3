package merging_test

import (
	"database/sql"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

const patience, pollEvery = time.Minute, 5 * time.Millisecond

// hold begins a transaction of the application's with a statement.
func hold(t *testing.T, in *apptest.Install, statement string) *sql.Tx {
	tx, err := in.SQL.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = tx.ExecContext(t.Context(), statement)
	require.NoError(t, err)
	return tx
}

func awaitLockWait(t *testing.T, in *apptest.Install) {
	waiting := in.Pick(apptest.ByDatabase{
		"postgres":     "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'",
		"oracle-mysql": "SELECT count(*) FROM performance_schema.data_locks WHERE object_schema = database() AND lock_status = 'WAITING'",
		"mariadb": `SELECT count(*) FROM information_schema.innodb_trx JOIN information_schema.processlist ON id = trx_mysql_thread_id
			WHERE db = database() AND trx_state = 'LOCK WAIT'`,
	})
	// MariaDB refreshes that table only when nobody has read it for 100 ms.
	require.Eventually(t, func() bool { return query(t, in, waiting) != "0" }, patience, 150*time.Millisecond)
}

func TestTheApplicationHoldsARow(t *testing.T) {
	apptest.EachServer(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		// PostgreSQL ends the transaction that notices a deadlock, and InnoDB the one that has changed less.
		in.Exec("CREATE TABLE ballast (n integer)")
		win := in.Pick(apptest.ByDatabase{
			"postgres": "SET LOCAL deadlock_timeout = '1min'",
			"mysql":    "INSERT INTO ballast VALUES " + values(100, "(%d)"),
		})
		for _, test := range []struct{ name, holding, then, want string }{
			{"changes", "UPDATE changes SET n = n + 10 WHERE k = 'b'", "SELECT 1", "a1 b111 c1"},
			{"inserts", "INSERT INTO inserts (k, n) VALUES ('c', 10)", "SELECT 1", "a1 b101 c11"},
			{"deletes", "DELETE FROM deletes WHERE k = 'b'", "SELECT 1", "a1 b1 c1"},
			// The update holds a and waits for b. It is the one to lose.
			{"deadlocks", win + "; UPDATE deadlocks SET n = n + 10 WHERE k = 'b'", "UPDATE deadlocks SET n = n + 10 WHERE k = 'a'", "a11 b111 c1"},
		} {
			table := server.Declare(test.name, apptest.Counter)
			in.Exec("INSERT INTO " + test.name + " (k, n) VALUES ('a', 0), ('b', 100)")
			table.Write(`{"k": "a", "n": 1} {"k": "b", "n": 1} {"k": "c", "n": 1}`)

			tx := hold(t, in, test.holding)
			answer := startUpdate(t, table)
			awaitLockWait(t, in)
			_, err := tx.ExecContext(t.Context(), test.then)
			require.NoError(t, err, test.name)
			require.NoError(t, tx.Commit())

			counts(t, `{"writes": 3, "rejected": 0}`, answer())
			require.Equal(t, test.want, joined(t, in, " ", "SELECT concat(k, n) FROM "+test.name+" ORDER BY k"), test.name)
		}
	})
}

func TestRaces(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		servers := []*apptest.Server{in.Start(), in.Start()}
		t.Run("with the application", func(t *testing.T) { raceTheApplication(t, in, servers[0]) })
		t.Run("between retries", func(t *testing.T) { raceRetries(t, in, servers) })
	})
}

func raceTheApplication(t *testing.T, in *apptest.Install, server *apptest.Server) {
	const rounds = 20
	table := server.Declare("shared", apptest.Counter)
	const onConflict = "INSERT INTO shared (k, n) VALUES ($1, 1) ON CONFLICT (k) DO UPDATE SET n = shared.n + 1"
	upsert := in.Pick(apptest.ByDatabase{
		"sqlite": onConflict, "postgres": onConflict,
		"mysql": "INSERT INTO shared (k, n) VALUES (?, 1) ON DUPLICATE KEY UPDATE n = n + 1",
	})
	for i := range rounds {
		table.Write(encode(object{"k": encode(i / 2), "n": 1}))
		answer := startUpdate(t, table)
		in.Exec(upsert, encode(i/2))
		counts(t, `{"rejected": 0}`, answer())
	}
	require.Equal(t, encode(2*rounds), query(t, in, "SELECT sum(n) FROM shared"))
}

func raceRetries(t *testing.T, in *apptest.Install, servers []*apptest.Server) {
	const rejects = 1100 // More than one transaction retries.
	in.Exec("CREATE TABLE stock (k integer PRIMARY KEY, n bigint); INSERT INTO stock VALUES (1, 9223372036854775807)")
	table := servers[0].Declare("stock", `{"all_columns": true, "columns": [{"name": "n", "merge": "sum"}]}`)
	table.Write(lines(rejects, `{"k": 1, "n": 1%d}`))
	counts(t, encode(object{"rejected": rejects}), table.Update())
	sum := int64(0)
	for _, n := range table.Get("/rejects?limit=10000").Get("rejects.#.write.n").Array() {
		sum += n.Int()
	}
	in.Exec("UPDATE stock SET n = 0")

	var retried atomic.Int64
	var callers sync.WaitGroup
	for _, route := range []string{"/rejects/1050/retry", "/rejects/retry", "/rejects/1/retry"} {
		for _, server := range servers {
			callers.Go(func() {
				reply, err := server.Try(http.MethodPost, table.Path(route), "")
				assert.NoError(t, err)
				assert.Contains(t, []int{http.StatusOK, http.StatusNotFound}, reply.Status, reply.Body)
				retried.Add(reply.Get("retried").Int())
			})
		}
	}
	callers.Wait()
	require.EqualValues(t, rejects, retried.Load())
	require.Equal(t, encode(sum), query(t, in, "SELECT n FROM stock"))
	counts(t, `{"rejects": []}`, table.Get("/rejects"))
}

func TestAnotherServerPicksUpAChange(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		here := in.Start().Declare("t", apptest.Counter)
		there := in.Start().Table("t")
		there.Write(`{"k": "a", "n": 5, "a": "x"}`)
		here.Do(http.StatusOK, http.MethodPut, "", `{"columns": [{"name": "n", "merge": "max"}, {"name": "b", "type": "bool"}]}`)

		there.Write(`{"k": "a", "n": 3, "b": true}`)
		there.Update()
		require.JSONEq(t, `[{"k": "a", "n": 5, "b": true}]`, there.Rows())

		// No write or read prompts this one.
		here.Do(http.StatusOK, http.MethodPut, "", `{}`)
		require.Eventually(t, func() bool { return len(there.Server.Service.Catalog.Cached("t").Own().Open) == 1 }, patience, pollEvery)
	})
}
