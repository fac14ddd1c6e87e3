package merging_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

func awaitFailing(t *testing.T, table apptest.Table) (lastError string) {
	t.Helper()
	require.Eventually(t, func() bool { return table.Get("/depth").Get("state").String() == "failing" }, patience, 20*pollEvery)
	return table.Get("/depth").Get("last_error").String()
}

func TestALockedRowHoldsUpOnlyItsOwnTable(t *testing.T) {
	apptest.EachServer(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		var blocked []apptest.Table
		statements := in.Pick(apptest.ByDatabase{"postgres": "SET LOCAL application_name = 'billing'", "mysql": "DO 0"})
		for _, name := range []string{"a", "b", "c", "d", "e"} { // More than there are slots.
			table := server.Declare(name, apptest.Counter)
			in.Exec("INSERT INTO " + name + " (k, n) VALUES ('before', 0), ('held', 0), ('later', 0)")
			table.Write(`{"k": "before", "n": 1} {"k": "held", "n": 1} {"k": "later", "n": 1}`)
			blocked, statements = append(blocked, table), statements+"; UPDATE "+name+" SET n = 10 WHERE k = 'held'"
		}
		tx := hold(t, in, statements)
		var answers []func() apptest.Reply
		for _, table := range blocked {
			answers = append(answers, startUpdate(t, table))
		}

		assert.Contains(t, awaitFailing(t, blocked[0]), in.Pick(apptest.ByDatabase{"postgres": "application 'billing'", "mysql": "user 'mergeq'"}))
		const sums = "SELECT n FROM a ORDER BY k"
		assert.Equal(t, "1 0 0", joined(t, in, " ", sums), "the writes before the locked row are applied")
		in.Exec("SELECT 1 FROM a WHERE k = 'before' FOR UPDATE NOWAIT; SELECT 1 FROM a WHERE k = 'later' FOR UPDATE NOWAIT")
		counts(t, `{"rows": [{"n": 1}]}`, blocked[0].Get("/rows?key=held&pending=true"))
		server.Declare("free", apptest.Counter).Do(http.StatusOK, http.MethodPost, "/writes?wait=true", `{"k": "a", "n": 1}`)

		require.NoError(t, tx.Commit())
		for _, answer := range answers {
			counts(t, `{"records": 1, "writes": 3, "complete": true}`, answer())
		}
		assert.Equal(t, "1 11 1", joined(t, in, " ", sums))
		counts(t, `{"state": "ok"}`, blocked[0].Get("/depth"))
	})
}

func TestALockedFileShowsAsFailing(t *testing.T) {
	testenv.Slow(t)
	in := apptest.New(t, apptest.Embedded)
	table := in.Start().Declare("t", apptest.Counter)
	table.Write(`{"k": "a", "n": 1}`)
	tx := hold(t, in, "INSERT INTO t VALUES ('a', 10, NULL)")
	answer := startUpdate(t, table)

	assert.Contains(t, awaitFailing(t, table), "blocked by another connection")
	counts(t, `{"rows": [{"n": 1}]}`, table.Get("/rows?key=a&pending=true"))
	require.NoError(t, tx.Commit())
	counts(t, `{"writes": 1}`, answer())
	assert.Equal(t, "11", query(t, in, "SELECT n FROM t"))
}

func TestAPendingReadRunsNoWrite(t *testing.T) {
	apptest.EachServer(t, func(t *testing.T, in *apptest.Install) {
		in.Exec(in.Pick(apptest.ByDatabase{
			"postgres": `CREATE SEQUENCE fired; CREATE SEQUENCE ids;
		CREATE TABLE t (k text PRIMARY KEY, n bigint DEFAULT 5 CHECK (n < 10), id bigint DEFAULT nextval('ids'));
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM nextval(''fired''); RETURN NEW; END';
		CREATE TRIGGER note BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION note()`,
			// No rollback empties a MEMORY table.
			"mysql": `CREATE TABLE fired (n integer) ENGINE = MEMORY;
		CREATE TABLE t (k varchar(9) PRIMARY KEY, n bigint DEFAULT 5 CHECK (n < 10), id bigint AUTO_INCREMENT UNIQUE);
		CREATE TRIGGER note BEFORE INSERT ON t FOR EACH ROW INSERT INTO fired VALUES (1)`,
		}))
		table := in.Start().Declare("t", `{"all_columns": true, "columns": [{"name": "n", "merge": "sum"}]}`)
		table.Write(`{"k": "a"}`)
		for range 2 {
			table.Write(`{"k": "a", "n": 7}`, "Idempotency-Key", "once")
		}
		counts(t, `{"rows": [{"k": "a", "n": 12, "id": null}]}`, table.Get("/rows?key=a&pending=true"))
		assert.Equal(t, "0", query(t, in, in.Pick(apptest.ByDatabase{
			"postgres": "SELECT count(*) FROM fired, ids WHERE fired.is_called OR ids.is_called",
			"mysql":    "SELECT count(*) FROM fired",
		})))
	})
}

func TestATableInMergeqsOwnSchemaIsRefused(t *testing.T) {
	in := onPostgres(t)
	in.Exec("ALTER DATABASE " + query(t, in, "SELECT current_database()") + " SET search_path = " + in.Namespace + ", public")
	server := in.Start()
	in.Exec("CREATE TABLE " + in.Own("t") + " (k text PRIMARY KEY, n bigint, a text)")
	assert.Contains(t, server.Table("t").Do(http.StatusUnprocessableEntity, http.MethodPut, "", apptest.Counter).Get("detail").String(), "SET SCHEMA public")

	in.Exec("ALTER TABLE " + in.Own("t") + " SET SCHEMA public")
	server.Declare("t", apptest.Counter)
	server.Declare("history", apptest.Counter) // One of mergeq's own has that name.
}

func TestAPendingRowKeepsTheSpellingOfItsKey(t *testing.T) {
	apptest.Each(t, func(t *testing.T, in *apptest.Install) {
		caseBlind := in.Pick(apptest.ByDatabase{"sqlite": "text COLLATE NOCASE", "mysql": "varchar(9)"})
		in.Exec("CREATE TABLE t (k " + caseBlind + " PRIMARY KEY, n integer); INSERT INTO t VALUES ('A', 1)")
		table := in.Start().Declare("t", `{"columns": [{"name": "n", "merge": "sum"}]}`)
		table.Write(`{"k": "a", "n": 1}`)
		counts(t, `{"rows": [{"k": "A", "n": 2}]}`, table.Get("/rows?key=a&pending=true"))
	}, apptest.Embedded, apptest.MySQL, apptest.MariaDB)
}
