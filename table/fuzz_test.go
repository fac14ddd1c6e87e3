package table_test

import (
	"encoding/json"
	"errors"
	"io"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/table"
)

// fields has every type, with and without the limits that a database can give it.
var fields = []table.Field{
	{Name: "k", Type: table.Text}, {Name: "char", Type: table.Text, Length: 3, Padded: true},
	{Name: "int", Type: table.Int}, {Name: "small", Type: table.Int, Bits: 16},
	{Name: "float", Type: table.Float}, {Name: "real", Type: table.Float, Bits: 32},
	{Name: "decimal", Type: table.Decimal}, {Name: "money", Type: table.Decimal, Precision: 6, Scale: 2},
	{Name: "time", Type: table.Timestamp}, {Name: "second", Type: table.Timestamp, Tick: 1e6}, {Name: "date", Type: table.Date},
	{Name: "bool", Type: table.Bool}, {Name: "uuid", Type: table.UUID}, {Name: "bytes", Type: table.Bytes},
	{Name: "json", Type: table.JSON}, {Name: "floats", Type: table.JSON, Element: &table.Field{Type: table.Float}},
}

func everyType(t testing.TB) *table.Table {
	d := table.Definition{Name: "t", AllColumns: true, Columns: []table.ColumnDefinition{{Name: "second", Epoch: "ms"}}}
	require.NoError(t, d.Normalize())
	bound, err := table.Bind(d, &table.Shape{Fields: fields, PrimaryKey: []string{"k"}, Unique: [][]string{{"k"}}}, table.NoRules)
	require.NoError(t, err)
	return bound
}

// FuzzDecoder checks that decoding ends, and that a write means the same once it has been queued.
func FuzzDecoder(f *testing.F) {
	for _, seed := range []string{
		`{"k":"a","int":1,"decimal":"1e3","json":{"a":[1,null]}}`, `[{"k":"\u00e9","$op":"delete"},7]{"k":""}`,
		"{\"k\":\"a\",\n\"second\":1700000000000.5,\"floats\":[1e30,null]}", `{"k":"a","k":"b"}`, `{"k":"\ud800"}`, `[[`, "\ufeff{}",
	} {
		f.Add([]byte(seed))
	}
	bound, now := everyType(f), time.Now()
	f.Fuzz(func(t *testing.T, text []byte) {
		first, second := bound.NewDecoder(), bound.NewDecoder()
		defer first.Release()
		defer second.Release()
		first.Start(text, now)
		second.Validated = true
		for range len(text) + 1 {
			var sent, queued table.Write
			more := first.More()
			err := first.Next(&sent, nil)
			fault, _ := errors.AsType[*table.WriteError](err)
			if errors.Is(err, io.EOF) || fault != nil && fault.Malformed {
				require.Equal(t, fault == nil, bound.CheckSyntax(text) == nil)
				return
			}
			require.True(t, more)
			require.True(t, json.Valid([]byte(sent.Text)), sent.Text)
			if err != nil {
				require.NotNil(t, fault)
				continue
			}
			sent.Text = table.OneLine(sent.Text)
			second.Start(table.AppendLine(nil, sent.Text), now)
			require.NoError(t, second.Next(&queued, nil))
			require.Equal(t, sent, queued)
		}
		t.Fatal("more writes than bytes")
	})
}

// FuzzForgedRecord checks that decoding ends without a panic, even if text that is said to be validated is not.
func FuzzForgedRecord(f *testing.F) {
	for _, seed := range []string{`{"k}`, `{"k":}`, `{"k":"a\}`, `{"a":[}`, `{"a":{"b":[[,}`, `{"a":{"}`, "[\n\n[]", `{"id":-}`, `{"a":[{]}`} {
		f.Add([]byte(seed))
	}
	routers := []*table.Router{
		everyType(f).Router(),
		route(f, `{"id": "id"}`, `{"key": ["k"], "where": {"w": null}, "columns": [{"name": "k", "type": "text", "from": "a.b.0"},
			{"name": "n", "type": "int", "from": "a.0", "merge": "distinct"}]}`),
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, router := range routers {
			d := router.NewDecoder()
			d.Validated = true
			d.Start(text, queuedAt)
			var w table.RoutedWrite
			for writes := 0; !errors.Is(d.Next(&w, nil), io.EOF); writes++ {
				require.Less(t, writes, len(text))
			}
			d.Release()
		}
	})
}

// FuzzCompactJSON checks the result against the standard library, and that it is a fixed point.
func FuzzCompactJSON(f *testing.F) {
	for _, seed := range []string{` {"a": [1, 2.50, -0, 1e3, 1E-3], "b": {"\u0041\n": null}} `, `"\/"`, `[[],{}]`, `1 2`, "1\u00a0", `-0.0e5`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		compact, err := table.CompactJSON(text)
		if err != nil {
			return
		}
		require.True(t, json.Valid([]byte(text)))
		require.Equal(t, tokens(t, text), tokens(t, compact))
		again, err := table.CompactJSON(compact)
		require.NoError(t, err)
		require.Equal(t, compact, again)
	})
}

// tokens reads JSON, with each number as an exact fraction.
func tokens(t *testing.T, text string) (all []json.Token) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err)
		if number, ok := token.(json.Number); ok {
			fraction, ok := new(big.Rat).SetString(number.String())
			require.True(t, ok, number)
			token = json.Number(fraction.String())
		}
		all = append(all, token)
	}
}

// FuzzParse checks that Parse reads back what Format writes, in every type.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"32767", "-0.005", "1e21", ".-5", "ab  ", "true", "2024-03-10", "2024-03-10 08:00:00.9999995 +0530", "9999-12-31T23:59:59.6Z",
		"{6BA7B810-9DAD-11D1-80B4-00C04FD430C8}", "_-8=", `[1.5e300, "2", null]`, `{"a": 1}`, "",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, field := range fields {
			value, err := field.Parse(text)
			if err != nil {
				continue
			}
			again, err := field.Parse(field.Format(value))
			require.NoError(t, err, field.Name)
			require.Equal(t, value, again, field.Name)
			require.True(t, json.Valid(field.AppendJSON(nil, value)), field.Name)
			if field.Type == table.Decimal {
				require.Regexp(t, `^-?\d+(\.\d+)?$`, value.S)
			}
		}
	})
}
