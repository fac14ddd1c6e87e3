package spelling_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/input/spelling"
	"mergeq/table"
)

func TestValue(t *testing.T) {
	var (
		open  = spelling.Speller{}
		usual = spelling.Speller{PointUsual: true}
		comma = spelling.Speller{Options: spelling.Options{Decimal: spelling.Comma}, PointUsual: true}
		point = spelling.Speller{Options: spelling.Options{Decimal: spelling.Point}}
		dmy   = spelling.Speller{Options: spelling.Options{DateOrder: spelling.DayFirst}}
		mdy   = spelling.Speller{Options: spelling.Options{DateOrder: spelling.MonthFirst}}
	)
	// A want that begins with "!" is a part of the error.
	for _, c := range []struct {
		speller    spelling.Speller
		kind       table.Type
		text, want string
	}{
		{open, table.Decimal, "12,5", "12.5"},
		{open, table.Decimal, "0,125", "0.125"},
		{open, table.Decimal, "0.125", "0.125"},
		{open, table.Decimal, "1234,567", "1234.567"},
		{open, table.Decimal, "1,234.5", "1234.5"},
		{open, table.Decimal, "1.234,5", "1234.5"},
		{open, table.Decimal, "1\u202f234,5", "1234.5"},
		{open, table.Decimal, "1’234.50", "1234.50"},
		{open, table.Int, "12,34,567", "1234567"},
		{open, table.Int, "1.234.567", "1234567"},
		{open, table.Int, " (45) ", "-45"},
		{open, table.Int, "45-", "-45"},
		{open, table.Int, "−４５", "-45"},
		{open, table.Float, "1,5E-3", "1.5E-3"},
		{open, table.Float, "1,2,3", "1,2,3"},
		{open, table.Float, "$5", "$5"},
		{open, table.Float, "1.234", `!"1.234" is 1.234 with a decimal point, and 1234 with a decimal comma: say which with decimal=`},
		{open, table.Int, "1,000", "!decimal=comma"},
		{usual, table.Float, "1.234", "1.234"},
		{usual, table.Int, "1,234", "1234"},
		{usual, table.Float, "1,234", "!decimal=comma"},
		{comma, table.Float, "1.234", "1234"},
		{comma, table.Float, "1,234", "1.234"},
		{comma, table.Float, "0.25", "!not a number with a decimal comma"},
		{point, table.Float, "1,234", "1234"},
		{point, table.Float, "12,5", "!not a number with a decimal point"},

		{open, table.Date, "2024/3/4", "2024-03-04"},
		{open, table.Date, "20240304", "2024-03-04"},
		{open, table.Date, "25.03.2024", "2024-03-25"},
		{open, table.Date, "3/25/2024", "2024-03-25"},
		{open, table.Date, "04/04/2024", "2024-04-04"},
		{open, table.Date, "4-Oct-2024", "2024-10-04"},
		{open, table.Date, "march 4, 2024", "2024-03-04"},
		{open, table.Date, "31/02/2024", "31/02/2024"},
		{open, table.Date, "03/04/2024", `!"03/04/2024" is 2024-04-03 with the day first, and 2024-03-04 with the month first: say which with date_order=`},
		{open, table.Date, "24/03/25", "!year of two digits"},
		{open, table.Date, "45376", "!format the column as dates"},
		{dmy, table.Date, "03/04/2024", "2024-04-03"},
		{dmy, table.Date, "3/25/2024", "!date_order=dmy says"},
		{mdy, table.Date, "3/4/24", "2024-03-04"},
		{mdy, table.Timestamp, "3/4/2024 12:05 am", "2024-03-04T00:05:00"},
		{open, table.Timestamp, "25.03.2024, 8:30:15,25 +01:00", "2024-03-25T08:30:15.25+01:00"},
		{open, table.Timestamp, "Mon, 25 Mar 2024 08:30:00 GMT", "2024-03-25T08:30:00"},
		{open, table.Timestamp, "25 Mar 2024 08:30 EST", "!has the zone EST without its offset"},
		{open, table.Timestamp, "Sun Mar 10 08:00:00 CST 2024", "!has the zone CST without its offset"},
		{open, table.Timestamp, "2024-03-10T09:00[Europe/Paris]", "!without its offset"},
		{open, table.Timestamp, "2024-03-10 08:00:00 +0000 UTC", "2024-03-10T08:00:00+0000"},
		{open, table.Timestamp, "2024-03-10 09:00:00.25 +0100 CET m=+0.000012", "2024-03-10T09:00:00.25+0100"},
		{open, table.Timestamp, "2024-03-10 13:45:00 +0545 +0545", "2024-03-10T13:45:00+0545"},
		{open, table.Timestamp, "2024-03-10T09:00+01:00[Europe/Paris]", "2024-03-10T09:00:00+01:00"},
		{open, table.Timestamp, "2024-03-10T08:00:00.5Z[UTC]", "2024-03-10T08:00:00.5"},
		{open, table.Timestamp, "Sun Mar 10 2024 03:00:00 GMT-0500 (hora estándar (Perú))", "2024-03-10T03:00:00-0500"},
		{open, table.Timestamp, "Sun Mar  3 08:00:00 UTC 2024", "2024-03-03T08:00:00"},
		{open, table.Timestamp, "Sun Mar 10 08:00:00 PM UTC 2024", "2024-03-10T20:00:00"},
		{open, table.Timestamp, "Sun 10 Mar 11:00:00 +03 2024", "2024-03-10T11:00:00+03"},
		{open, table.Timestamp, "Sun Mar 10 09:00:00 GMT+01:00 2024", "2024-03-10T09:00:00+01:00"},
		{open, table.Timestamp, "Sun Mar 10 09:00:00 2024 +0100", "2024-03-10T09:00:00+0100"},
		{open, table.Timestamp, "20240310T080000.5Z", "2024-03-10T08:00:00.5"},
		{open, table.Timestamp, "20240310T0900+0100", "2024-03-10T09:00:00+0100"},
		{open, table.Timestamp, "2024-03-10 08:00:00Z +0100", "2024-03-10 08:00:00Z +0100"},
		{open, table.Date, "Sun Mar 10 2024", "2024-03-10"},

		{open, table.Bytes, `\x0102`, "AQI="},
		{open, table.Bytes, `\\x0102`, "AQI="},
		{open, table.Bytes, `\x010`, "!pairs of hexadecimal digits"},

		{open, table.Bool, "Yes", "true"},
		{open, table.Bool, " OFF", "false"},
		{open, table.Bool, "maybe", "maybe"},
		{open, table.Text, " 1,5 ", " 1,5 "},
	} {
		got, err := c.speller.Value(&table.ColumnDefinition{Type: c.kind}, c.text)
		if cause, refused := strings.CutPrefix(c.want, "!"); refused {
			assert.ErrorContains(t, err, cause, c.text)
		} else if assert.NoError(t, err, c.text) {
			assert.Equal(t, c.want, got)
		}
	}
}

func TestEpochNumbersAreNotDates(t *testing.T) {
	for _, text := range []string{"20240304e0", "2024030408", "20241304", "1710057600", "-20240304", "45376.5"} {
		got, err := new(spelling.Speller).Value(&table.ColumnDefinition{Type: table.Timestamp, Epoch: "s"}, text)
		require.NoError(t, err)
		assert.Equal(t, text, got)
	}
}

func TestBrokenUTF16IsRefused(t *testing.T) {
	for _, text := range []string{"\xff\xfea\x00\x00\xd8b\x00", "\xfe\xff\x00a\x00"} {
		got, err := io.ReadAll(spelling.Text(iotest.OneByteReader(strings.NewReader(text))))
		require.ErrorContains(t, err, "no character in utf-16")
		assert.Equal(t, "a", string(got))
	}
}

func TestArrays(t *testing.T) {
	for _, c := range []struct {
		element       table.Type
		literal, want string
	}{
		{table.Text, `{}`, `[]`},
		{table.Text, `{a, b c ,"",NULL,"NULL","x,\"y\\}"}`, `["a","b c","",null,"NULL","x,\"y\\}"]`},
		{table.Bytes, `{"\\x0102"}`, `["AQI="]`},
		{table.JSON, `{1,"{\"a\": 2}"}`, `[1,{"a": 2}]`},
	} {
		got, err := spelling.AppendArray(nil, c.literal, c.element)
		require.NoError(t, err)
		assert.JSONEq(t, c.want, string(got))
	}
	for _, literal := range []string{`{`, `{a,}`, `{a}b}`, `{{1},{2}}`, `{"a}`, `{"a": 1}`} {
		_, err := spelling.AppendArray(nil, literal, table.Text)
		assert.ErrorContains(t, err, "is not an array", literal)
	}
}

func TestJSON(t *testing.T) {
	d := &table.Definition{Columns: []table.ColumnDefinition{{Name: "n", Type: table.Float}, {Name: "day", Type: table.Date}, {Name: "j", Type: table.JSON}}}
	got, err := spelling.JSON([]byte(`[{"n": "1.234", "j": {"n": "1,5"}}, {"n": 1.234}]{"day":"4 Mar 2024"} {"n": "2,5" oops "3,5"`), d, spelling.Options{Decimal: spelling.Comma})
	require.NoError(t, err)
	assert.Equal(t, `[{"n": "1234", "j": {"n": "1,5"}}, {"n": 1.234}]{"day":"2024-03-04"} {"n": "2.5" oops "3,5"`, string(got))

	_, err = spelling.JSON([]byte(`[{}, {}] {"day": "1/2/2024"}`), d, spelling.Options{})
	assert.ErrorContains(t, err, `write 3: column "day": "1/2/2024" is`)
}

func TestJSONLeavesWhatItCannotConvert(t *testing.T) {
	d := &table.Definition{Columns: []table.ColumnDefinition{{Name: "n", Type: table.Int}, {Name: "day", Type: table.Date}}}
	text := []byte(`{"day": "1/2/2024", "n": "(1)"} {"n": "(2)"}`)

	got, err := spelling.JSON(text, d, spelling.Options{})
	require.ErrorContains(t, err, `write 1: column "day"`)
	require.Equal(t, `{"day": "1/2/2024", "n": "-1"} {"n": "-2"}`, string(got))

	got, err = spelling.JSON(text, d, spelling.Options{Decimal: spelling.Comma})
	require.Error(t, err)
	require.Nil(t, got)
}
