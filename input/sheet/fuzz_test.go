package sheet_test

import (
	"encoding/csv"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"mergeq/input/sheet"
	"mergeq/table"
)

func FuzzReader(f *testing.F) {
	for _, text := range savedForms {
		f.Add(text)
	}
	for text := range faults {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		writes, err := convert(strings.NewReader(text), pages)
		if err != nil {
			var bad *sheet.Error
			require.ErrorAs(t, err, &bad)
			require.Positive(t, bad.Line)
		}
		for line := range strings.SplitSeq(writes, "\n") {
			if line != "" {
				require.NoError(t, json.Unmarshal([]byte(line), new(map[string]jsontext.Value)), "each line is one write")
			}
		}
		trickled, trickleErr := convert(iotest.OneByteReader(strings.NewReader(text)), pages)
		require.Equal(t, writes, trickled, "how the input arrives does not matter")
		require.Equal(t, err, trickleErr)
	})
}

func FuzzExportReadsBack(f *testing.F) {
	for _, text := range []string{"=1+1", "'=1", "''@a", "'a", "-5", "'-5", "-5-5", " +1", "\t=1", "\f+", "a;=1", " a ", "\u00a0", "a\r\nb\r", `"`, "Total", `\N`, "NA"} {
		f.Add(text)
	}
	notes := &table.Table{
		Definition: table.Definition{Columns: []table.ColumnDefinition{{Name: "=note", Type: table.Text}}},
		Open:       []table.Column{{Field: table.Field{Name: "=note", Type: table.Text}}},
	}
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" || !utf8.ValidString(text) {
			return
		}
		export := string(sheet.AppendRow(sheet.AppendHeader(nil, notes), notes, table.Row{table.S(text)}))
		writes, err := convert(strings.NewReader(export), &notes.Definition)
		require.NoError(t, err)
		var write map[string]string
		require.NoError(t, json.Unmarshal([]byte(writes), &write))
		require.Equal(t, text, write["=note"])

		rows, err := csv.NewReader(strings.NewReader(export)).ReadAll()
		require.NoError(t, err)
		require.NotRegexp(t, `^\s*([=+@]|-.*[^-+.\deE])`, rows[1][0], "a spreadsheet would run it")
	})
}
