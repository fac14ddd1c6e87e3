package table_test

import (
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"mergeq/merger"
	"mergeq/table"
)

var queuedAt = time.Date(2027, 2, 4, 0, 0, 0, 0, time.UTC)

// tryBind binds a definition in JSON to a table that has just its columns.
func tryBind(text string) (*table.Table, error) {
	d := table.Definition{Name: "t"}
	if err := json.Unmarshal([]byte(text), &d); err != nil {
		return nil, err
	}
	if err := d.Normalize(); err != nil {
		return nil, err
	}
	shape := &table.Shape{Unique: [][]string{d.Key}}
	for _, c := range d.Columns {
		shape.Fields = append(shape.Fields, table.Field{Name: c.Name, Type: c.Type, SQL: string(c.Type)},
			table.Field{Name: c.Name + "_state", Type: table.Bytes})
	}
	return merger.Bind(d, shape)
}

func bind(t testing.TB, text string) *table.Table {
	bound, err := tryBind(text)
	require.NoError(t, err)
	return bound
}

func tryRoute(t testing.TB, stream string, definitions ...string) (*table.Router, error) {
	d := table.StreamDefinition{Name: "s"}
	require.NoError(t, json.Unmarshal([]byte(stream), &d))
	if err := d.Normalize(); err != nil {
		return nil, err
	}
	var tables []*table.Table
	for i, text := range definitions {
		tables = append(tables, bind(t, `{"stream": "s", "name": "`+string(rune('a'+i))+`", `+text[1:]))
	}
	return table.NewRouter(d, tables)
}

func route(t testing.TB, stream string, definitions ...string) *table.Router {
	r, err := tryRoute(t, stream, definitions...)
	require.NoError(t, err)
	return r
}

// decodeRouted returns the first write of a record.
func decodeRouted(t *testing.T, r *table.Router, text string) (w table.RoutedWrite, err error) {
	d := r.NewDecoder()
	t.Cleanup(d.Release)
	d.Start([]byte(text), queuedAt)
	err = d.Next(&w, nil)
	return w, err
}

// describe says what a table makes of a write: its cells, its fault, or "ignored".
func describe(bound *table.Table, w *table.Write) string {
	if !w.Matched() {
		return "ignored"
	}
	if w.Fault != nil {
		return w.Fault.Detail()
	}
	words := []string{string(w.Op)}
	for _, cell := range w.Cells {
		words = append(words, string(bound.Open[cell.Column].AppendJSON(nil, cell.Value)))
	}
	return strings.Join(words, " ")
}

func TestMappedWrites(t *testing.T) {
	const (
		bounded = `"columns": [{"name": "n", "type": "int", "from": "a.n", "required": true, "at_least": 0, "at_most": 9}]`
		where   = `"where": {"n": [1, true], "x.y": null}, "columns": [{"name": "c", "type": "text", "value": "v"}]`
		day     = `"columns": [{"name": "t", "type": "date", "bucket": "day", "time_zone": "America/Chicago", "epoch": "s"}]`

		twoZones = `"columns": [{"name": "t", "type": "date", "bucket": "day"},
			{"name": "u", "type": "date", "from": "t", "bucket": "day", "time_zone": "America/Chicago"}]`
	)
	for _, test := range []struct{ definition, write, want string }{
		{bounded, `{"a": {"n": 9, "other": 1, "other": 2}}`, "merge 9"},
		{bounded, `{"a": {"n": 0}, "$op": "set"}`, "set 0"},
		{bounded, `{"a": {"n": -1}}`, `column "n": -1 is less than the column's "at_least", 0`},
		{bounded, `{"a": {"n": 10}}`, `column "n": 10 is more than the column's "at_most", 9`},
		{bounded, `{"a": {"n": null}}`, `column "n": is required, and the write has no value at "a.n"`},
		{bounded, `{"a": {"n": 1}, "a": {}}`, `column "n": is given twice`},
		{bounded, `{"a": {"n": 1}, "n": 1}`, `column "n": is not declared: correct the name, or add it to the table's definition`},
		{bounded + `, "unknown_fields": "ignore"`, `{"a": {"n": 1}, "n": 2}`, "merge 1"},
		{bounded + `, "stream": "s", "ops": ["insert", "set"]`, `{"a": {"n": 1}, "n": 2, "$op": "set"}`, "insert 1"},
		{where, `{"n": 1.0}`, `merge "v"`},
		{where, `{"n": true, "x": {"y": null}}`, `merge "v"`},
		{where, `{"n": "1", "unknown": 1}`, "ignored"},
		{where, `{"n": [1]}`, "ignored"},
		{where, `{"n": 1, "x": {"y": 0}}`, "ignored"},
		{where, `{"n": 1, "n": 2}`, `"n", which "where" reads, is given twice`},
		{day, `{"t": "2027-01-01T05:59:59.9999999Z"}`, `merge "2026-12-31"`},
		{day, `{"t": "2027-01-01"}`, `merge "2027-01-01"`},
		{day, `{"t": 1798783200}`, `merge "2027-01-01"`},
		{day, `{"t": 1798783199.5}`, `merge "2026-12-31"`},
		{day, `{"t": null}`, "merge null"},
		{day, `{"t": "0001-01-01T00:00:00Z"}`, `column "t": "0001-01-01T00:00:00Z" is outside the years 1 to 9999`},
		{twoZones, `{"t": "2027-01-01"}`, `merge "2027-01-01" "2027-01-01"`},
		{twoZones, `{"t": "2027\u002d01-01"}`, `merge "2027-01-01" "2027-01-01"`},
		{`"columns": [{"name": "a.b", "type": "int", "default": 7}]`, `{"a.b": 1}`, "merge 1"},
		{`"columns": [{"name": "a.b", "type": "int", "default": 7}]`, `{"a.b": null}`, "merge 7"},
		{`"columns": [{"name": "t", "type": "timestamp", "from": "$queued_at"}]`, `{}`, `merge "2027-02-04T00:00:00Z"`},
		{`"columns": [{"name": "t", "type": "date", "from": "$queued_at", "bucket": "week"}]`, `{}`, `merge "2027-02-01"`},
	} {
		bound := bind(t, `{"key": [], `+test.definition+`}`)
		w, err := decodeRouted(t, bound.Router(), test.write)
		require.NoError(t, err)
		require.Equal(t, test.want, describe(bound, &w.Writes[0]), "%s %s", test.definition, test.write)
	}
}

func TestMappingsThatCannotWork(t *testing.T) {
	for column, want := range map[string]string{
		`"type": "int", "from": "a..b"`:                                "is not a path",
		`"type": "int", "from": "items[0].n"`:                          "is not a path",
		`"type": "int", "from": "/a~2"`:                                "is not a JSON Pointer",
		`"type": "int", "from": "a", "value": 1`:                       "has a constant",
		`"type": "int", "default": "x"`:                                `cannot have that "default"`,
		`"type": "int", "default": -1, "at_least": 0`:                  `has a "default" that is less`,
		`"type": "int", "at_least": 2, "at_most": 1`:                   "swap them",
		`"type": "json", "at_least": 2`:                                "those are for numbers",
		`"type": "int", "merge": "distinct", "at_least": 2`:            "values of any type",
		`"type": "int", "merge": "count", "required": true`:            `give it a "from"`,
		`"type": "text", "bucket": "day"`:                              "make it a timestamp or a date",
		`"type": "timestamp", "bucket": "7m"`:                          "divides a day",
		`"type": "timestamp", "bucket": "day", "time_zone": "Local"`:   "a zone name",
		`"type": "timestamp", "close_after": "1h"`:                     `needs a "bucket"`,
		`"type": "date", "bucket": "day", "close_after": "2562047h"`:   "100 years",
		`"type": "int"}], "where": {"a": {"gt": 1}}, "x": [{"y": null`: "only tests for equality",
		`"type": "int"}], "where": {"a": []}, "x": [{"y": null`:        "between 1 and",
		`"type": "int"}], "stream": "s", "id": "a", "x": [{"y": null`:  `cannot have ["id"]`,
	} {
		_, err := tryBind(`{"key": ["k"], "columns": [{"name": "k", "type": "int"}, {"name": "c", ` + column + `}]}`)
		require.ErrorAs(t, err, new(*table.DefinitionError), column)
		require.ErrorContains(t, err, want, column)
	}
}

const (
	byWho   = `{"key": ["who"], "columns": [{"name": "who", "type": "int"}, {"name": "n", "type": "int", "merge": "sum"}]}`
	byMonth = `{"key": ["m"], "columns": [{"name": "m", "type": "date", "from": "time", "bucket": "month", "close_after": "72h"}]}`
)

func TestAPeriodClosesByTheTimeOfQueueing(t *testing.T) {
	r := route(t, `{}`, byMonth, byWho)
	require.Equal(t, table.Duration((31*24+72)*time.Hour), r.DedupWindow)
	require.Equal(t, table.Duration(time.Hour), route(t, `{"dedup_window": "1h"}`, byMonth).DedupWindow)

	decode := func(text string, at time.Time, incoming bool) *table.RoutedWrite {
		d := r.NewDecoder()
		t.Cleanup(d.Release)
		d.Incoming = incoming
		d.Start([]byte(text), at)
		var w table.RoutedWrite
		require.NoError(t, d.Next(&w, nil))
		return &w
	}
	const january = `{"who": 1, "time": "2027-01-15T00:00:00Z"}`
	late := queuedAt.Add(time.Millisecond)
	require.Nil(t, decode(january, queuedAt, false).Fault())
	require.Nil(t, decode(january, late, true).Fault())

	closed := decode(january, late, false)
	require.True(t, closed.Fault().Closed)
	require.Equal(t, decode(january, queuedAt, false).Writes[0].Key, closed.Writes[0].Key, "a retry needs the whole write")
	require.Equal(t, "b", decode(`{"time": "2027-01-15T00:00:00Z"}`, late, false).Fault().Table)
}

// eventDecoder returns a function that decodes one event for two roll-ups.
func eventDecoder(t testing.TB) func() {
	const start = `{"where": {"type": "llm.call"}, "key": ["customer", "at"], "columns": [{"name": "customer", "type": "text", "from": "subject"},
		{"name": "tokens", "type": "int", "from": "data.usage.input", "merge": "sum", "at_least": 0}, {"name": "n", "type": "int", "merge": "count"},`
	r := route(t, `{"id": ["source", "id"]}`,
		start+`{"name": "at", "type": "timestamp", "from": "time", "bucket": "hour"}]}`,
		start+`{"name": "at", "type": "date", "from": "time", "bucket": "month", "close_after": "900h", "time_zone": "Europe/Paris"}]}`)
	record := []byte(strings.Repeat(`{"source":"gw","id":"e1234567","type":"llm.call","subject":"acme","time":"2027-01-01T09:14:00Z",`+
		`"data":{"user":"u7","ms":412,"usage":{"input":950}}}`+"\n", 100))
	d := r.NewDecoder()
	t.Cleanup(d.Release)
	var w table.RoutedWrite
	return func() {
		if !d.More() {
			d.Start(record, queuedAt)
		}
		if err := d.Next(&w, nil); err != nil || w.Fault() != nil {
			t.Fatal(err, w.Fault())
		}
	}
}

func TestDecodingAnEventAllocatesNothing(t *testing.T) {
	require.Zero(t, testing.AllocsPerRun(1000, eventDecoder(t)))
}
