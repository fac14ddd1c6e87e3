package dashboard_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

// showRequest opens the tab that has the ready request of a table or a stream.
func (b browser) showRequest(name string) {
	b.t.Helper()
	b.Eval(fmt.Sprintf(`location.hash = "#/tables/%s/write"`, name))
	b.See("h1", name)
}

// oddNames has columns whose names mean something to a shell or to one of the clients' languages.
const oddNames = `{"key": ["it's"], "where": {"ok": true, "none": null, "big": 9007199254740993}, "columns": [
	{"name": "it's", "type": "text"}, {"name": "$HOME \\n \"é\" !", "type": "int"}, {"name": "a.b` + "`id`" + `", "type": "bool"},
	{"name": "__proto__", "type": "json"}, {"name": "sku", "type": "text", "from": "items.0.sku"}]}`

func TestReadyRequestsMakeRows(t *testing.T) {
	server := start(t)
	b := open(t, server.URL)
	for name, test := range map[string]struct{ definition, row string }{
		"odd_names": {oddNames, `"it's":"example","$HOME \\n \"é\" !":1,"a.b` + "`id`" + `":true,"__proto__":{"example":1},"sku":"example"`},
		"types": {`{"key": ["u", "d"], "version": "t", "columns": [{"name": "u", "type": "uuid"}, {"name": "d", "type": "date"},
			{"name": "t", "type": "timestamp", "epoch": "s"}, {"name": "f", "type": "float"}, {"name": "m", "type": "decimal"},
			{"name": "b", "type": "bytes"}]}`, `"f":1.5,"m":"1.5","b":"ZXhhbXBsZQ=="`},
		"rules": {`{"key": ["k"], "columns": [{"name": "k", "type": "int"}, {"name": "c", "type": "int", "merge": "count"},
			{"name": "l", "type": "json", "merge": "union"}, {"name": "s", "type": "json", "merge": "sum"},
			{"name": "d", "type": "int", "merge": "distinct", "from": "n"}, {"name": "n", "type": "float", "merge": "avg"}]}`,
			`"c":1,"l":["example"],"s":{"example":1},"d":1,"n":1.5`},
		"mapped": {`{"id": ["source", "seq"], "envelope": "data.batch", "where": {"type": ["paid", "sent"]}, "key": ["day"], "columns": [
			{"name": "day", "type": "date", "from": "time", "bucket": "day", "close_after": "1h"},
			{"name": "seen", "type": "timestamp", "from": "$queued_at"}, {"name": "seq", "type": "int"},
			{"name": "all", "type": "json", "from": "x"}, {"name": "unit", "type": "text", "value": "USD"},
			{"name": "low", "type": "int", "from": "/x/a~1b.c", "at_least": 5}, {"name": "high", "type": "decimal", "at_most": -2},
			{"name": "label", "type": "text", "from": "high"}]}`, `"unit":"USD","low":5,"high":"-2","label":"-2"`},
		"updates_first": {apptest.With(apptest.Counter, `"ops": ["update", "set"]`), `"n":1`},
		"append_only":   {`{"key": [], "columns": [{"name": "line", "type": "text"}]}`, `"line":"example"`},
	} {
		table := server.Declare(name, test.definition)
		b.showRequest(name)
		b.runShown("/" + name + "/writes")
		table.Update()
		require.Contains(t, table.Rows(), test.row, name)
	}
}

func TestReadyRequestFitsADatabaseArray(t *testing.T) {
	in := apptest.New(t, apptest.Postgres)
	in.Exec(`CREATE TABLE scores (id integer PRIMARY KEY, points integer[])`)
	server := in.Start()
	table, b := server.Declare("scores", `{"all_columns": true}`), open(t, server.URL)
	b.showRequest("scores")
	b.runShown("points")
	table.Update()
	require.JSONEq(t, `[{"id": 1, "points": [1]}]`, table.Rows())
}

func TestReadyRequestReachesEachTableOfAStream(t *testing.T) {
	server := start(t)
	stream := server.DeclareStream("events", `{"envelope": "batch", "partitions": 2, "partition_by": "user.id"}`)
	for name, where := range map[string]string{"clicks": `{"type": "click"}`, "views": `{"type": "view"}`, "totals": `{}`} {
		server.Declare(name, fmt.Sprintf(`{"stream": "events", "where": %s, "key": ["k"], "columns": [{"name": "k", "type": "int", "from": "user.id"},
			{"name": "n", "type": "int", "from": "of.%s", "merge": "sum", "required": true}]}`, where, name))
	}
	b := open(t, server.URL)
	b.showRequest("events")
	b.click("For views")
	b.runShown(`"view"`)
	b.click("For clicks")
	b.runShown(`"click"`)
	stream.Update()
	for name, n := range map[string]int{"clicks": 1, "views": 1, "totals": 2} {
		require.JSONEq(t, fmt.Sprintf(`[{"k": 1, "n": %d}]`, n), server.Table(name).Rows(), name)
	}
}

func TestReadyRequestsSpellValuesInEachLanguage(t *testing.T) {
	server := start(t)
	server.Declare("t", oddNames)
	b := open(t, server.URL)
	b.showRequest("t")
	for language, texts := range map[string][]string{
		"Python":     {`"ok": True`, `"none": None`},
		"TypeScript": {`9007199254740993n`, `["__proto__"]: {`},
		"Go":         {`"none": nil`, `"items": []any{map[string]any{`},
	} {
		b.click(language)
		b.See(".copyable pre", texts...)
	}
	b.click("Copy")
	b.See(".copyable", "Copied")
}
