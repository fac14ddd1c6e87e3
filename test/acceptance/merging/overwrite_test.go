package merging_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

// Writes that only overwrite are merged before their rows are looked for, and a sample of
// the rows decides how to look. Whichever it decides, the result must be the same.
func TestOverwritingNeedsNoLoad(t *testing.T) {
	const (
		keys       = 400
		columns    = " (k integer PRIMARY KEY, a varchar(9) DEFAULT 'a', b text DEFAULT (lower('B')), n integer DEFAULT (abs(-5)))"
		definition = `{"all_columns": true, "columns": [{"name": "b", "merge": "coalesce"}, {"name": "n", "merge": "sum"}], "ops": ["merge", "update", "insert", "set", "delete"]}`
	)
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		for _, percentStored := range []int{0, 40, 92, 100} {
			r := rand.New(rand.NewPCG(uint64(percentStored), 0))
			name, rows := fmt.Sprint("stored_", percentStored), overwritten{}
			in.Exec("CREATE TABLE " + name + columns)
			table := server.Declare(name, definition)
			var body strings.Builder
			write := func(w object) {
				rows.apply(w)
				body.WriteString(encode(w) + "\n")
			}
			update := func() {
				table.Write(body.String())
				body.Reset()
				counts(t, `{"rejected": 0}`, table.Update())
				require.JSONEq(t, rows.json(keys), table.Rows(), name)
			}
			write(object{"k": 0})
			for k := range keys {
				if r.IntN(100) < percentStored {
					write(object{"k": k, "a": "old", "b": "old", "n": 100})
				}
			}
			update()
			for i := range 3 * keys {
				write(randomOverwrite(r, r.IntN(keys), fmt.Sprint(i)))
			}
			update()
		}
	})
}

// randomOverwrite now and then returns a write that does need its row.
func randomOverwrite(r *rand.Rand, k int, text string) object {
	w := pick(r, object{"a": text}, object{"a": nil}, object{"b": text}, object{"a": text, "b": text})
	if r.IntN(10) == 0 {
		w = pick(r, object{}, object{"b": nil}, object{"$op": "delete"}, object{"$op": "update", "a": text}, object{"$op": "insert", "a": text}, object{"n": 1})
	}
	w["k"] = k
	return w
}

// overwritten is a model of the table.
type overwritten map[int]object

func (rows overwritten) apply(w object) {
	k := w["k"].(int)
	row, exists := rows[k]
	switch op := w["$op"]; {
	case op == "delete":
		delete(rows, k)
		return
	case op == "update" && !exists, op == "insert" && exists:
		return
	case !exists:
		row = object{"k": k, "a": "a", "b": "b", "n": 5}
		if _, adds := w["n"]; adds {
			row["n"] = 0
		}
		rows[k] = row
	}
	if a, ok := w["a"]; ok {
		row["a"] = a
	}
	if w["b"] != nil {
		row["b"] = w["b"]
	}
	if n, ok := w["n"].(int); ok {
		row["n"] = row["n"].(int) + n
	}
}

func (rows overwritten) json(keys int) string {
	var sorted []object
	for k := range keys {
		if row, ok := rows[k]; ok {
			sorted = append(sorted, row)
		}
	}
	return encode(sorted)
}

func TestTheApplicationMeetsRowsUpdatedBlind(t *testing.T) {
	apptest.EachServer(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		// The sample takes every tenth key or so, from the first.
		for _, test := range []struct{ name, holding, want string }{
			{"changes", "UPDATE changes SET b = 'theirs' WHERE k = 3", "3 ours theirs, 5 ours"},
			{"inserts", "INSERT INTO inserts VALUES (5, 'theirs', 'theirs')", "3 ours old, 5 ours theirs"},
			{"deletes", "DELETE FROM deletes WHERE k = 3", "3 ours, 5 ours"},
		} {
			in.Exec(fmt.Sprintf(`CREATE TABLE %[1]s (k integer PRIMARY KEY, a text, b text);
			INSERT INTO %[1]s VALUES %[2]s; DELETE FROM %[1]s WHERE k = 5`, test.name, values(320, "(%d, 'old', 'old')")))
			table := server.Declare(test.name, `{"all_columns": true}`)
			table.Write(lines(320, `{"k": %d, "a": "ours"}`))

			tx := hold(t, in, test.holding)
			answer := startUpdate(t, table)
			awaitLockWait(t, in)
			require.NoError(t, tx.Commit())

			counts(t, `{"writes": 320, "rejected": 0}`, answer())
			require.Equal(t, "320", query(t, in, "SELECT count(*) FROM "+test.name+" WHERE a = 'ours'"), test.name)
			require.Equal(t, test.want, joined(t, in, ", ", "SELECT concat_ws(' ', k, a, b) FROM "+test.name+" WHERE k IN (3, 5) ORDER BY k"), test.name)
		}
	})
}

func TestATriggerSkipsARowUpdatedBlind(t *testing.T) {
	in := onPostgres(t)
	in.Exec(`CREATE TABLE t (k integer PRIMARY KEY, a text);
		INSERT INTO t SELECT k, CASE k WHEN 3 THEN 'new' ELSE 'old' END FROM generate_series(0, 319) k WHERE k <> 5;
		CREATE TRIGGER unchanged BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()`)
	table := in.Start().Declare("t", `{"all_columns": true}`)
	table.Write(lines(320, `{"k": %d, "a": "new"}`))
	counts(t, `{"writes": 320, "rejected": 0, "rows": {"inserted": 1}}`, table.Update())
	require.Equal(t, "320", query(t, in, "SELECT count(*) FROM t WHERE a = 'new'"))
}
