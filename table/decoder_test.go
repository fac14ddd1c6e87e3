package table_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/table"
)

func decodeOne(t *testing.T, bound *table.Table, text string) (w table.Write, err error) {
	decoder := bound.NewDecoder()
	t.Cleanup(decoder.Release)
	decoder.Start([]byte(text), time.Now())
	return w, decoder.Next(&w, nil)
}

func TestQueuedEpochKeepsItsMeaning(t *testing.T) {
	const text = `{"k": "a", "second": "20240325"}`
	bound := everyType(t)
	w, err := decodeOne(t, bound, text)
	require.NoError(t, err)
	require.Equal(t, table.N(20_240*1e6), w.Cells[1].Value)

	decoder := bound.NewDecoder()
	defer decoder.Release()
	decoder.Incoming = true
	decoder.Start([]byte(text), time.Now())
	require.ErrorContains(t, decoder.Next(&w, nil), "write 2024-03-25T00:00:00Z for the date, or 20240325e0 for the count")
}

func TestLimits(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	digits := func(n int) string { return strings.Repeat("9", n) }
	bound := everyType(t)
	for _, test := range []struct{ column, within, beyond, reason string }{
		{"json", nested(table.MaxNesting), nested(table.MaxNesting + 1), "nested more than 64 deep"},
		{"json", digits(table.MaxDigits), digits(table.MaxDigits + 1), "more than 1000 digits"},
		{"json", "[1e999]", "[1e1000]", "more than 1000 digits"},
		{"json", "[0" + strings.Repeat(",1e999", 16_000) + "]", "[0" + strings.Repeat(",1e999", 17_000) + "]", "past 16 MiB"},
		{"json", `{"a": 1, "A": 2}`, `{"a": 1, "\u0061": 2}`, "duplicate"},
		{"json", `"\\u0000"`, `{"\u0000": 1}`, "NUL"},
		{"decimal", digits(table.MaxDigits) + "." + digits(table.MaxDigits), "0." + digits(table.MaxDigits+1), "more than 1000 digits"},
		{"decimal", "1e-1000", "1e-1001", "more than 1000 digits"},
		{"decimal", "1e999", "1e999999999999", "number"},
		{"decimal", `"+.5"`, `"NaN"`, "is not a number"},
		{"money", "9999.994", "9999.995", "out of range"},
		{"int", "9223372036854775807", "9223372036854775808", "out of range"},
		{"int", "-9.223372036854775808e18", "1e999", "out of range"},
		{"int", "1.0", "1.5", "not a whole number"},
		{"small", "-32768", "32768", "out of range"},
		{"float", "1.7e308", "1.8e308", "out of range"},
		{"float", `"1"`, `"Infinity"`, "is not a number"},
		{"real", "3.4e38", "3.5e38", "out of range"},
		{"char", `"ééé   "`, `"abcd"`, "longer than"},
		{"char", `"1"`, "1", "put it in quotes"},
		{"time", `"9999-12-31T23:59:59.999999Z"`, `"9999-12-31T23:59:59.9999995Z"`, "outside the years"},
		{"second", "253402300799499", "253402300799500", "outside the years"},
		{"date", `"2024-02-29"`, `"2023-02-29"`, "is not a date"},
		{"date", `"2024-02-29T00:00:00Z"`, `"2024-02-29T00:00:00+01:00"`, "is not a date"},
		{"uuid", `"{6ba7b810-9dad-11d1-80b4-00c04fd430c8}"`, `"x6ba7b810-9dad-11d1-80b4-00c04fd430c8x"`, "is not a UUID"},
		{"bytes", `"AA=="`, `"A"`, "is not base64"},
		{"floats", "[1, null]", "[[1]]", "has an item that does not fit"},
	} {
		t.Run(test.column+" "+test.reason, func(t *testing.T) {
			start := `{"k": "", "` + test.column + `": `
			_, err := decodeOne(t, bound, start+test.within+"}")
			require.NoError(t, err)
			_, err = decodeOne(t, bound, start+test.beyond+"}")
			require.ErrorContains(t, err, `write 1: column "`+test.column+`"`)
			require.ErrorContains(t, err, test.reason)
		})
	}
}

func TestFaultsNameTheColumn(t *testing.T) {
	bound := everyType(t)
	for _, test := range []struct {
		text, column string
		malformed    bool
	}{
		{`{"k": "a\u0000"}`, "k", false},
		{`{"k": "\ud800"}`, "k", true},
		{"{\"k\": \"\xff\"}", "k", true},
		{`{"k": "a", "float": NaN}`, "float", true},
		{`{"k": null}`, "k", false},
		{`{"int": 1}`, "k", false},
		{`{"k": "` + strings.Repeat("x", table.MaxKeyBytes) + `"}`, "k", false},
		{`{"k": "a", "int": 1, "\u0069nt": 1}`, "int", false},
		{`{"k": "a", "$op": "set", "$op": "set"}`, "$op", false},
		{`{"k": "a", "$op": null}`, "$op", false},
		{`{"k": "a", "K": "a"}`, "K", false},
		{`[[{"k": "a"}]]`, "", false},
		{`{"k": "a"`, "", true},
		{`[{"k": "a", "json": [1, x]}]`, "json", true},
	} {
		var fault *table.WriteError
		_, err := decodeOne(t, bound, test.text)
		require.ErrorAs(t, err, &fault, test.text)
		require.Equal(t, []any{test.column, test.malformed}, []any{fault.Column, fault.Malformed}, test.text)
	}
}

func TestWritesMayBeLaidOutInAnyWay(t *testing.T) {
	decoder := everyType(t).NewDecoder()
	defer decoder.Release()
	long := `{"k": "e", "json": "` + strings.Repeat("x", 70_000) + `"}`
	decoder.Start([]byte("\ufeff"+`{"k":"a"}{"k":"b"}`+"\r\n[ {\n \"k\": \"c\"\n}, {\"k\":\"d\"} ] []\n"+long), time.Now())
	var w table.Write
	for _, key := range []string{"a", "b", "c", "d", "e"} {
		require.NoError(t, decoder.Next(&w, nil))
		require.Equal(t, table.S(key), w.Value(0))
	}
	require.ErrorIs(t, decoder.Next(&w, nil), io.EOF)
}

// Queued writes were sent to partitions by these bytes, and deletes are remembered by them.
func TestCanonicalKeysNeverChange(t *testing.T) {
	names := []string{"k", "int", "decimal", "bytes", "date"}
	d := table.Definition{StreamSettings: table.StreamSettings{Partitions: 256}}
	bound, err := table.Bind(d, &table.Shape{Fields: fields, PrimaryKey: names, Unique: [][]string{names}}, table.NoRules)
	require.NoError(t, err)
	w, err := decodeOne(t, bound, `{"date": "1970-01-02", "bytes": "/w==", "decimal": 1.50, "int": -1, "k": "a"}`)
	require.NoError(t, err)
	require.Equal(t, "a\x00"+"\x7f\xff\xff\xff\xff\xff\xff\xff"+"1.5\x00"+"\x01\xff"+"\x80\x00\x00\x00\x00\x00\x00\x01", w.Key)
	require.Equal(t, 233, bound.Partition(w.Key))

	_, parsed, err := bound.ParseKey([]string{"a", "-1", "1.5", "/w", "1970-01-02"})
	require.NoError(t, err)
	require.Equal(t, w.Key, parsed)
}
