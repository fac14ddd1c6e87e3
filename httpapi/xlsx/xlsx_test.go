package xlsx

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/table"
	"mergeq/test/testenv"
)

// newTable returns a table whose columns have some types, and are named c0, c1 and so on.
func newTable(types ...table.Type) *table.Table {
	t := &table.Table{}
	for i, columnType := range types {
		name := "c" + strconv.Itoa(i)
		t.Columns = append(t.Columns, table.ColumnDefinition{Name: name})
		t.Open = append(t.Open, table.Column{Field: table.Field{Name: name, Type: columnType}})
	}
	return t
}

// A readCell is a cell as openpyxl reads it.
type readCell struct{ Type, Value, Format string }

func readText(value string) readCell { return readCell{"s", value, "General"} }

// readBack returns the cells of the workbook that fill writes, by places such as Rows!A1.
func readBack(t *testing.T, of *table.Table, fill func(*Writer)) map[string]readCell {
	var workbook bytes.Buffer
	w := NewWriter(&workbook, of)
	fill(w)
	require.NoError(t, w.Close())

	reader := exec.CommandContext(t.Context(), testenv.Python(t, "openpyxl==3.1.5"), "-W", "error", "testdata/read.py")
	reader.Stdin = &workbook
	reader.Stderr = t.Output()
	lines, err := reader.Output()
	require.NoError(t, err)
	cells := map[string]readCell{}
	for line := range bytes.Lines(lines) {
		var c struct{ Place, Type, Value, Format string }
		require.NoError(t, json.Unmarshal(line, &c))
		cells[c.Place] = readCell{c.Type, c.Value, c.Format}
	}
	return cells
}

func timestamp(t *testing.T, text string) table.Value {
	parsed, err := time.Parse(time.RFC3339, text)
	require.NoError(t, err)
	return table.N(parsed.UnixMicro())
}

func TestValuesAreReadBackUnchanged(t *testing.T) {
	const seconds, milliseconds = `yyyy\-mm\-dd\ hh:mm:ss" UTC"`, `yyyy\-mm\-dd\ hh:mm:ss.000" UTC"`
	type valueCase struct {
		columnType table.Type
		value      table.Value
		want       readCell
	}
	cases := []valueCase{
		{table.Int, table.NullValue, readCell{}},
		{table.Int, table.N(0), readCell{"n", "0", "0"}},
		{table.Int, table.N(-999_999_999_999_999), readCell{"n", "-999999999999999", "0"}},
		{table.Int, table.N(1_000_000_000_000_001), readText("1000000000000001")},
		{table.Int, table.N(math.MinInt64), readText("-9223372036854775808")},
		{table.Int, table.U(math.MaxUint64), readText("18446744073709551615")},
		{table.Int, table.Value{State: table.Foreign, S: "12\xff"}, readText("12\ufffd")},
		{table.Decimal, table.S("12.50"), readCell{"n", "12.5", "0.00"}},
		{table.Decimal, table.S("-0.001000000000000000"), readCell{"n", "-0.001", "0.000000000000000000"}},
		{table.Decimal, table.S("0.1234567890123456"), readText("0.1234567890123456")},
		{table.Decimal, table.S("0." + strings.Repeat("0", 30) + "1"), readText("0." + strings.Repeat("0", 30) + "1")},
		{table.Decimal, table.S("NaN"), readText("NaN")},
		{table.Float, table.F(0.30000000000000004), readCell{"n", "0.30000000000000004", "General"}},
		{table.Float, table.F(-1e300), readCell{"n", "-1e+300", "General"}},
		{table.Float, table.F(5e-324), readText("5e-324")},
		{table.Float, table.F(math.Inf(-1)), readText("-Inf")},
		{table.Float, table.F(math.NaN()), readText("NaN")},
		{table.Bool, table.N(1), readCell{"b", "True", "General"}},
		{table.Bool, table.N(0), readCell{"b", "False", "General"}},
		{table.Date, table.N(19_786), readCell{"d", "2024-03-04 00:00:00", `yyyy\-mm\-dd`}},
		{table.Date, table.N(-25_509), readText("1900-02-28")},
		{table.Date, table.N(math.MaxInt64), readText("infinity")},
		{table.Timestamp, timestamp(t, "1900-03-01T00:00:01Z"), readCell{"d", "1900-03-01 00:00:01", seconds}},
		{table.Timestamp, timestamp(t, "9999-12-31T23:59:59.999Z"), readCell{"d", "9999-12-31 23:59:59.999000", milliseconds}},
		{table.Timestamp, timestamp(t, "2100-01-01T00:00:00.000001Z"), readText("2100-01-01T00:00:00.000001Z")},
		{table.Timestamp, table.N(math.MinInt64), readText("-infinity")},
		{table.JSON, table.S(`{"a":[1]}`), readText(`{"a":[1]}`)},
		{table.Bytes, table.S("\xfb\xff"), readText("+/8=")},
	}
	for _, text := range []string{
		"007", "1-2", "=1+1", "#N/A", "TRUE", "'quoted", " padded\t", "two\r\nlines", `<a b="c">&amp;]]>`, "日本語 עברית 😀",
		"\x00\x1b\ufffe\uffff", "_x0041_", "_x005F_x0041_", "_x0041\x01", "_x0041", "snake_case",
	} {
		cases = append(cases, valueCase{table.Text, table.S(text), readText(text)})
	}
	var types []table.Type
	var row table.Row
	for _, c := range cases {
		types = append(types, c.columnType)
		row = append(row, c.value)
	}
	cells := readBack(t, newTable(types...), func(w *Writer) { require.NoError(t, w.WriteRows([]table.Row{row})) })
	for i, c := range cases {
		assert.Equal(t, readText("c"+strconv.Itoa(i)), cells["Rows!"+columnLetters(i)+"1"])
		assert.Equal(t, c.want, cells["Rows!"+columnLetters(i)+"2"], "%s %+v", c.columnType, c.value)
	}
}

// Excel and openpyxl show no more than milliseconds, so this reads the number itself.
func TestATimeKeepsItsMicroseconds(t *testing.T) {
	field := &table.Field{Type: table.Timestamp}
	for before := range int64(2000) {
		micros := endOfMicroseconds.UnixMicro() - 1 - before
		days, err := strconv.ParseFloat(newCell(field, table.N(micros)).value, 64)
		require.NoError(t, err)
		whole, fraction := math.Modf(days)
		require.Equal(t, micros, dayZero.AddDate(0, 0, int(whole)).UnixMicro()+int64(math.Round(fraction*secondsPerDay*1e6)))
	}
}

func TestLongTextGoesOnAfterTheLastColumn(t *testing.T) {
	fits := strings.Repeat("é", maxCellLength)
	first := strings.Repeat("a", maxCellLength-1) // The emoji that follows takes two units.
	second := "😀" + strings.Repeat("b", maxCellLength-2)
	cells := readBack(t, newTable(table.Text, table.Text), func(w *Writer) {
		require.NoError(t, w.WriteRows([]table.Row{{table.S(first + second + "end"), table.S(fits)}}))
	})
	assert.Equal(t, map[string]readCell{
		"Rows!A1": readText("c0"), "Rows!B1": readText("c1"),
		"Rows!A2": readText(first), "Rows!B2": readText(fits),
		"Rows!C2": readText("c0, continued:"), "Rows!D2": readText(second), "Rows!E2": readText("end"),
	}, cells)
}

func TestRowsGoOnInAnotherSheet(t *testing.T) {
	row := func(n int) []table.Row { return []table.Row{{table.S(fmt.Sprint("row ", n))}} }
	cells := readBack(t, newTable(table.Text), func(w *Writer) {
		require.NoError(t, w.WriteRows(row(1)))
		w.sheet.size = fullSheetBytes
		require.NoError(t, w.WriteRows(row(2)))
		w.sheet.rows = maxRows
		require.NoError(t, w.WriteRows(row(3)))
	})
	assert.Equal(t, map[string]readCell{
		"Rows!A1": readText("c0"), "Rows!A2": readText("row 1"),
		"Rows 2!A1": readText("c0"), "Rows 2!A2": readText("row 2"),
		"Rows 3!A1": readText("c0"), "Rows 3!A2": readText("row 3"),
	}, cells)
}

func TestAWorkbookWithoutRowsHasItsHeadings(t *testing.T) {
	assert.Equal(t, map[string]readCell{"Rows!A1": readText("c0")}, readBack(t, newTable(table.Int), func(*Writer) {}))
}

var errGone = errors.New("the reader has gone")

type goneReader struct{}

func (goneReader) Write([]byte) (int, error) { return 0, errGone }

func TestRowsAreSentBeforeTheWorkbookEnds(t *testing.T) {
	var rows []table.Row
	for n := range int64(20_000) {
		rows = append(rows, table.Row{table.N(n)})
	}
	require.ErrorIs(t, NewWriter(goneReader{}, newTable(table.Int)).WriteRows(rows), errGone)
}
