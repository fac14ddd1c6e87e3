package streams_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

func TestStatesAreKeptInTheRowAndNeverShown(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		const start = `{"key": ["k"], "columns": [{"name": "k", "type": "int"}, {"name": "n", "type": "int", "merge": "count"},
			{"name": "m", "type": "decimal", "merge": "avg"}`
		stats := in.Start().Declare("stats", start+"]}")
		stats.Write(`{"k": 1, "m": 1}`)
		stats.Update()
		shown := stats.Do(http.StatusOK, http.MethodPut, "", start+`, {"name": "u", "type": "int", "merge": "distinct"},
			{"name": "q", "type": "float", "merge": "quantile", "quantile": 1}], "all_columns": true}`)
		assert.NotContains(t, shown.Body, "_state")

		stats.Write(`{"k": 1, "m": 2, "u": "a", "q": -4}`)
		stats.Update()
		stats.Write(`{"k": 1, "u": "b", "q": 0}{"k": 1, "u": "a"}`)
		assert.Equal(t, "k,n,m,u,q\n1,2,,2,0\n", stats.Get("/merged?format=csv").Body)
		stats.Update()
		assert.Equal(t, `[{"k":1,"n":4,"m":"1.5","u":2,"q":0}]`, stats.Rows())
		stats.Do(http.StatusUnprocessableEntity, http.MethodPost, "/writes", `{"k": 1, "m_state": "AA=="}`)
	})
}

func TestAnExistingTableNeedsAStateColumnAndNeverRestartsSilently(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		in.Exec(`CREATE TABLE old (k integer PRIMARY KEY, m numeric(6, 2) CHECK (m < 50), u integer NOT NULL DEFAULT 0);
			INSERT INTO old VALUES (1, 9, 0), (2, NULL, 0)`)
		const definition = `{"columns": [{"name": "m", "merge": "avg"}, {"name": "u", "merge": "distinct"}]}`
		old := in.Start().Table("old")
		refusal := old.Do(http.StatusUnprocessableEntity, http.MethodPut, "", definition)
		in.Exec(regexp.MustCompile(`ALTER TABLE .*`).FindString(refusal.Get("detail").String()))
		old.Do(http.StatusCreated, http.MethodPut, "", definition)

		old.Write(`{"k": 1, "m": 1}{"k": 2, "m": 1, "u": 1}{"k": 2, "m": 900, "u": 2}{"k": 2, "m": 2, "u": 3}{"k": 3, "m": 4}`)
		assert.EqualValues(t, 2, old.Update().Get("rejected").Int())
		assert.Contains(t, old.Get("/rejects").Get("rejects.0.error").String(), `"m_state" is null`)

		// MySQL reads the table that it updates only through a copy, which the LIMIT makes.
		in.Exec("UPDATE old SET m_state = (SELECT u_state FROM (SELECT u_state FROM old WHERE k = 2 LIMIT 1) other) WHERE k = 3")
		old.Write(`{"k": 3, "m": 5}{"k": 1, "$op": "set", "m": 3}{"k": 1, "m": 4}`)
		assert.EqualValues(t, 1, old.Update().Get("rejected").Int())
		assert.Contains(t, old.Get("/rejects").Get("rejects.2.error").String(), "is damaged")
		for i, want := range []float64{3.5, 1.5, 4} {
			assert.InDelta(t, want, old.Get("/rows").Get(fmt.Sprintf("rows.%d.m", i)).Float(), 0)
		}
		assert.Equal(t, "[0,2,0]", old.Get("/rows").Get("rows.#.u").Raw)
	})
}

func TestTheHLLExtensionReadsAndUnitesDistinctStates(t *testing.T) {
	testenv.Extension(t, "hll")
	in := apptest.New(t, apptest.Postgres)
	daily := in.Start().Declare("daily", `{"key": ["day"], "columns": [
		{"name": "day", "type": "int"}, {"name": "users", "type": "int", "merge": "distinct"}]}`)
	// Day n has n users, the first of them with an empty name. The sizes cover each form of the state.
	for half := range 2 {
		var writes strings.Builder
		for _, day := range []int{2, 100, 320, 321, 1000, 1400, 1450, 5000} {
			fmt.Fprintf(&writes, `{"day": %d, "users": ""}`, day)
			for user := 1 + half; user < day; user += 2 {
				fmt.Fprintf(&writes, `{"day": %d, "users": "é%d"}`, day, user)
			}
		}
		daily.Write(writes.String())
		daily.Update()
	}

	in.Exec("CREATE EXTENSION hll")
	var differing int
	require.NoError(t, in.SQL.QueryRowContext(t.Context(), `
		SELECT count(*) FROM daily WHERE '\x' || encode(users_state, 'hex') IS DISTINCT FROM (
			SELECT hll_add_agg(hll_hash_text(CASE i WHEN 0 THEN '' ELSE 'é' || i END), 12, 5)::text FROM generate_series(0, day - 1) i
		) OR abs(users - hll_cardinality(users_state::hll)) > 0.02 * users`).Scan(&differing))
	assert.Zero(t, differing)

	var united float64
	const unite = "SELECT hll_cardinality(hll_union_agg(users_state::hll)) FROM daily"
	require.NoError(t, in.SQL.QueryRowContext(t.Context(), unite).Scan(&united))
	assert.InEpsilon(t, 5000, united, 0.05)
}
