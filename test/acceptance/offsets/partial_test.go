package offsets

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
)

// stopInside returns a table whose only record, of 5 writes under a key, has had 2 of them applied.
func stopInside(in *apptest.Install, name string) apptest.Table {
	in.Exec("CREATE TABLE " + name + " (k " + keyType(in) + " PRIMARY KEY, n bigint)")
	table := in.Start(smallBatches).Declare(name, `{"columns": [{"name": "n", "merge": "sum"}]}`)
	spread(table, 5, "Idempotency-Key", "once")
	// An error that is no row's fault stops the update at the third write.
	in.Exec("CREATE TRIGGER stop BEFORE INSERT ON " + name + " " + in.Pick(apptest.ByDatabase{
		"sqlite":   "WHEN NEW.k = '2' BEGIN SELECT RAISE(ROLLBACK, 'no'); END",
		"postgres": "FOR EACH ROW WHEN (NEW.k = '2') EXECUTE FUNCTION suppress_redundant_updates_trigger()",
		"mysql":    "FOR EACH ROW IF NEW.k = '2' THEN CALL no_such_procedure(); END IF",
	}))
	table.Do(503, post, "/update", "")
	in.Exec("DROP TRIGGER stop" + map[bool]string{true: " ON " + name}[in.Is("postgres")])
	return table
}

func TestARecordCountsAsUnappliedUntilItsLastPart(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := stopInside(in, "t")
		assert.EqualValues(t, 2, total(table))
		assert.Equal(t, "failing 1", state(table))
		assert.Zero(t, table.Do(200, post, "/trim", "").Get("records").Int())
		for _, key := range []string{"0", "4"} {
			assert.EqualValues(t, 1, table.Get("/rows?pending=true&key="+key).Get("rows.0.n").Int())
		}

		spread(table, 5, "Idempotency-Key", "once")
		assert.Equal(t, `[2,8,5]`, in.Start().Table("t").Update().Get("[records,writes,duplicates]").Raw)
		assert.EqualValues(t, 5, total(table))
	})
}

func TestASeekStartsAHalfAppliedRecordAgain(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := stopInside(in, "t")
		assert.EqualValues(t, 1, table.Do(409, post, "/seek", `{"to": 0}`).Get("repeated").Int())
		table.Do(200, post, "/seek", `{"to": 0, "force": true}`)
		table.Update()
		assert.EqualValues(t, 7, total(table))
	})
}
