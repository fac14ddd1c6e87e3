package merging_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/service/update"
	"mergeq/table"
	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

func TestSizes(t *testing.T) {
	testenv.Slow(t)
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start(budget(update.DefaultBudget.Bytes)) // With no limit on time, a slow machine cuts no batch.
		for _, test := range []struct {
			name string
			run  func(*testing.T, *apptest.Install, *apptest.Server)
		}{
			{"batches of 1, 2 and 5,000 store the same values", batchesOfAnySize},
			{"25,000 deletes by a composite key", manyDeletes},
			{"20,000 rows of 40 columns", manyWideRows},
			{"rows of 500 KB", largeRows},
			{"the most columns that a table may have", mostColumns},
			{"one record of 200,000 writes", longRecord},
			{"a value stops growing at its limit", growingValue},
		} {
			t.Run(test.name, func(t *testing.T) { test.run(t, in, server) })
		}
	})
}

// inOneTransaction updates a table, and requires that one batch was enough.
func inOneTransaction(t *testing.T, table apptest.Table, want string) {
	t.Helper()
	counts(t, want, table.Update())
	require.NoError(t, holds(table.Get("/updates").Get("updates.0").Raw, want))
}

// columnsOf returns the definition of a table with the key k and some int columns, and members that give each a value.
func columnsOf(n int) (definition, members string) {
	definition = `{"key": ["k"], "columns": [{"name": "k", "type": "int"}` + lines(n, `, {"name": "c%d", "type": "int"}`) + "]}"
	return definition, strings.ReplaceAll(lines(n, `,"c%d":7`), "\n", "")
}

func batchesOfAnySize(t *testing.T, in *apptest.Install, server *apptest.Server) {
	// Without an array, many rows reach PostgreSQL by COPY.
	for name, columns := range map[string]string{"arrays": "x bytea, l text[]", "documents": "x bytea, l jsonb"} {
		if !in.Is("postgres") {
			columns = "x blob, l json"
		}
		in.Exec(fmt.Sprintf("CREATE TABLE %s (k integer, size integer, %s, PRIMARY KEY (size, k))", name, columns))
		table := server.Declare(name, `{"all_columns": true}`)
		for _, size := range []int{1, 2, 5000} {
			table.Write(lines(size, `{"k": %d, "size": `+fmt.Sprint(size)+`, "x": "AFz/", "l": ["a,\"b", null]}`))
			table.Update()
		}
		require.Equal(t, "5003", query(t, in, "SELECT count(*) FROM "+name+" GROUP BY x, l"))
		counts(t, `{"rows": [{"x": "AFz/", "l": ["a,\"b", null]}]}`, table.Get("/rows?key=5000&key=4999"))
	}
}

func manyDeletes(t *testing.T, in *apptest.Install, server *apptest.Server) {
	in.Exec("CREATE TABLE pairs (a varchar(9), b integer, PRIMARY KEY (a, b)); INSERT INTO pairs VALUES " + values(25_001, "('a', %d)"))
	table := server.Declare("pairs", `{"ops": ["delete"]}`)
	table.Write(lines(25_000, `{"a": "a", "b": %d}`))
	inOneTransaction(t, table, `{"rows": {"deleted": 25000}}`)
	require.JSONEq(t, `[{"a": "a", "b": 25000}]`, table.Rows())
}

func manyWideRows(t *testing.T, in *apptest.Install, server *apptest.Server) {
	definition, members := columnsOf(39)
	table := server.Declare("wide", definition)
	table.Write(lines(20_000, `{"k":%d`+members+"}"))
	inOneTransaction(t, table, `{"rows": {"inserted": 20000}}`)
	require.Equal(t, "280000", query(t, in, "SELECT sum(c0 + c38) FROM wide"))
}

func largeRows(t *testing.T, in *apptest.Install, server *apptest.Server) {
	table := server.Declare("large", apptest.Counter)
	table.Write(lines(12, `{"k": "%d", "a": "`+strings.Repeat("x", 500_000)+`"}`))
	inOneTransaction(t, table, `{"rows": {"inserted": 12}}`)
	require.Equal(t, "6000000", query(t, in, "SELECT sum(length(a)) FROM large"))
}

func mostColumns(t *testing.T, in *apptest.Install, server *apptest.Server) {
	definition, _ := columnsOf(table.MaxColumns - 1)
	if in.Is("mysql") {
		// So many columns of 8 bytes do not fit in a row of InnoDB's.
		server.Table("widest").Do(http.StatusUnprocessableEntity, http.MethodPut, "", definition)
		in.Exec("CREATE TABLE widest (k integer PRIMARY KEY" + lines(table.MaxColumns-1, ", c%d integer") + ")")
	}
	widest := server.Declare("widest", definition)
	widest.Write(`{"k": 0} {"k": 1}`)
	widest.Update()
	// Each row leaves alone the columns that the other writes.
	members := strings.SplitAfter(lines(table.MaxColumns-1, `,"c%d":7`), "\n")
	widest.Write(`{"k": 0` + strings.Join(members[:500], "") + `} {"k": 1` + strings.Join(members[500:], "") + "}")
	counts(t, `{"rejected": 0}`, widest.Update())
	counts(t, `{"rows": [{"c0": 7, "c998": null}, {"c0": null, "c998": 7}]}`, widest.Get("/rows"))

	in.Exec("ALTER TABLE widest ADD COLUMN extra text")
	require.Contains(t, widest.Do(http.StatusUnprocessableEntity, http.MethodPut, "", `{"all_columns": true}`).Body, "between 0 and 1000")
}

func longRecord(t *testing.T, in *apptest.Install, server *apptest.Server) {
	in.Exec("CREATE TABLE lengthy (k integer PRIMARY KEY CHECK (k > 0), n integer)")
	table := server.Declare("lengthy", `{"columns": [{"name": "n", "merge": "sum"}]}`)
	table.Write(strings.Repeat(`{"k":1,"n":1}`, 40_000)+`{"k":0}`+strings.Repeat(`{"k":1,"n":1}`, 159_999), "Idempotency-Key", "long")
	inOneTransaction(t, table, `{"records": 1, "writes": 200000, "rejected": 1}`)
	require.JSONEq(t, `[{"k": 1, "n": 199999}]`, table.Rows())
	counts(t, `{"rejects": [{"index": 40000}]}`, table.Get("/rejects"))
}

func growingValue(t *testing.T, in *apptest.Install, server *apptest.Server) {
	table := server.Declare("growing", `{"key": ["k"], "columns": [{"name": "k", "type": "int"}, {"name": "l", "type": "json", "merge": "append"}]}`)
	// Exponents are written out, so a short write can be a long value.
	nineMillionDigits := `{"k": 1, "l": [0` + strings.Repeat(",1e999", 9000) + "]}"
	table.Write(nineMillionDigits + nineMillionDigits + `{"k": 1, "l": [1]}`)
	counts(t, `{"rejected": 1}`, table.Update())
	counts(t, `{"rejects": [{"index": 1, "error": "column \"l\": the value would grow past 16 MiB"}]}`, table.Get("/rejects"))
	require.Equal(t, "1", query(t, in, "SELECT count(*) FROM growing"))
}
