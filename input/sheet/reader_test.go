package sheet_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/input/sheet"
	"mergeq/input/spelling"
	"mergeq/table"
)

var pages = &table.Definition{Key: []string{"page"}, Columns: []table.ColumnDefinition{
	{Name: "page", Type: table.Text}, {Name: "views", Type: table.Int}, {Name: "unit_price", Type: table.Decimal},
	{Name: "day", Type: table.Date}, {Name: "tags", Type: table.JSON},
}}

func convert(csv io.Reader, d *table.Definition, ignore ...string) (string, error) {
	writes, err := io.ReadAll(sheet.NewReader(spelling.Text(csv), d, sheet.Options{Ignore: ignore}))
	return string(writes), err
}

var savedForms = map[string]string{
	"plain":        "page,views,unit_price\n/é,1200,1.5\n/b,,-2\n",
	"no last end":  "page,views,unit_price\n/é,1200,1.5\n/b,,-2",
	"Windows":      "\ufeffpage,views,unit_price\r\n/é,1200,1.5\r\n/b,,-2\r\n",
	"old Mac":      "page,views,unit_price\r/é,1200,1.5\r/b,,-2\r",
	"UTF-16":       "\xff\xfe" + strings.Join(strings.Split("page\tviews\tunit_price\n/?\t1200\t1.5\n/b\t\t-2\n", ""), "\x00") + "\x00",
	"European":     "sep=;\npage;views;unit_price\n/é;1 200;1,5\n/b;;2-\n",
	"titled":       "Views\n\"Report, weekly\",,\nDay,Monday\n\npage,views,unit_price\n/é,1200,1.5\n/b,,-2\n",
	"empty rows":   "page,views,unit_price,\n\n/é,1200,1.5,\n  \n,,,\n/b,,-2,\n,,,\n",
	"padded":       " PAGE , Views,Unit Price \n /é , \"1,200\" , 1.5\n/b, , (2)\n",
	"all quoted":   "\"page\",\"views\",\"unit_price\"\n\"/é\",\"1200\",\"1.5\"\n\"/b\",\"\",\"-2\"\n",
	"pandas":       ",page,views,unit_price\n0,/é,1200,1.5\n1,/b,NaN,-2\n",
	"pandas twice": ",Unnamed: 0,page,views,unit_price\n0,0,/é,1200,1.5\n1,1,/b,,-2\n",
	"R":            "\"\",\"page\",\"views\",\"unit_price\"\n\"1\",\"/é\",1200,1.5\n\"2\",\"/b\",NA,-2\n",
	"COPY":         "page\tviews\tunit_price\n/é\t1200\t1.5\n/b\t\\N\t-2\n",
	"pipes":        "page|views|unit_price\n/é|1200|1.5\n/b||-2\n",
	"punctuated":   "Page:\nPage,# Views,UnitPrice ($)\n/é,1200,1.5\n/b,,-2\n",
	"empty column": ",page,views,unit_price\n,/é,1200,1.5\n,/b,,-2\n",
}

func TestSavedForms(t *testing.T) {
	want := []string{`{"page":"/é","views":"1200","unit_price":"1.5"}`, `{"page":"/b","unit_price":"-2"}`}
	for name, csv := range savedForms {
		got, err := convert(iotest.OneByteReader(strings.NewReader(strings.Replace(csv, "?", "\xe9", 1))), pages)
		require.NoError(t, err, name)
		assert.Equal(t, want, strings.Fields(got), name)
	}
}

func TestWritesKeepTheLinesOfTheirRows(t *testing.T) {
	got, err := convert(strings.NewReader("Title\n$OP,page,tags,remark\n,\" a\r\n\"\"b\",\"[1,\n2]\",x\n\nDelete,5\" disk,,\n"), pages, "Remark")
	require.NoError(t, err)
	assert.Equal(t, "\n\n"+`{"page":" a\r\n\"b","tags":[1,2]}`+"\n\n\n\n"+`{"$op":"delete","page":"5\" disk"}`, got)
}

var faults = map[string]string{
	",page\nMazda,a\n":                      `line 2: cell 1, "Mazda", has no heading and is not a row number`,
	"page\tviews\na\t\\N\nb\\tc\t1\n":       `line 3: the file has \N and backslash escapes`,
	"a,1\nb,2\n":                            "line 1: there is no header",
	"Title\npage,veiws\na,1\n":              `line 2: column "veiws" is not declared`,
	"page,views,Views\n":                    `line 1: column "views" is given twice`,
	"views,day\n":                           `line 1: the header lacks column "page"`,
	"page,views\na,1\nb\n":                  "line 3: the row that begins \"b\" ends after 1 of the header's 2 cells",
	"page,views\na,1,200\n":                 `line 2: cell 3, "200", has no heading`,
	"page,views\n\"a,1\nb,2\n":              "line 2: a quote is never closed",
	"page,views\n\"a\"b,1\n":                `line 2: "b" follows a closing quote`,
	"page,views\ncaf\xe9,1\n":               "line 2: the text is not UTF-8",
	"page,tags\na,red\n":                    `line 2: column "tags": "red" is not JSON`,
	"page,day\n\na,03/04/2024\n":            `line 3: column "day": "03/04/2024" is 2024-04-03 with the day first`,
	"page;unit_price\na;1.234\n":            `line 2: column "unit_price": "1.234" is 1.234 with a decimal point`,
	"page,unit_price\na,1.234\nb,\"1,5\"\n": `line 3: "1,5" has a decimal comma, so "1.234" can be read in two ways`,
	"page,views\na,1\nb,2\nTotal,3\n":       `line 4: the row "Total" sums up those above it`,
}

func TestFaultsNameTheLine(t *testing.T) {
	for csv, want := range faults {
		_, err := convert(strings.NewReader(csv), pages)
		assert.ErrorContains(t, err, want)
	}
}

func TestNullMarksInText(t *testing.T) {
	const csv = "page\tviews\nNA\t1\n\\N\t2\n\"\\N\"\t3\n\"NA\"\tNA\n"
	for mark, want := range map[string]string{
		"":   `{"page":"NA","views":"1"} {"views":"2"} {"page":"\\N","views":"3"} {"page":"NA"}`,
		"NA": `{"views":"1"} {"page":"\\N","views":"2"} {"page":"\\N","views":"3"} {"page":"NA"}`,
	} {
		got, err := io.ReadAll(sheet.NewReader(strings.NewReader(csv), pages, sheet.Options{Null: mark}))
		require.NoError(t, err)
		assert.Equal(t, strings.Fields(want), strings.Fields(string(got)), mark)
	}
}

func TestBackslashNIsTextBetweenCommas(t *testing.T) {
	got, err := convert(strings.NewReader("page,views\n\\N,1\n"), pages)
	require.NoError(t, err)
	assert.JSONEq(t, `{"page": "\\N", "views": "1"}`, got)

	_, err = convert(strings.NewReader("page,views\na,\\N\n\\N,1\n"), pages)
	assert.ErrorContains(t, err, `line 3: \N marks missing values in this file, and may be one in a text column too`)
}

func TestRuleUnderTheHeaderIsNotAWrite(t *testing.T) {
	for _, csv := range []string{"| page |\n|:-----|\n| a |\n", "page | views\n-----+------\na | 1\n", "page|views\n---|---\na|1\n"} {
		_, err := convert(strings.NewReader(csv), pages)
		assert.ErrorContains(t, err, "line 2: the row is a rule of dashes", csv)
	}
}

func TestClosestHeadingWins(t *testing.T) {
	d := &table.Definition{Columns: []table.ColumnDefinition{{Name: "last_seen", Type: table.Text}, {Name: "lastSeen", Type: table.Text}}}
	got, err := convert(strings.NewReader("Last Seen,LASTSEEN\na,b\n"), d)
	require.NoError(t, err)
	assert.JSONEq(t, `{"last_seen": "a", "lastSeen": "b"}`, got)

	_, err = convert(strings.NewReader("Last.Seen\na\n"), d)
	assert.ErrorContains(t, err, `line 1: the heading "Last.Seen" could mean column "last_seen" or "lastSeen"`)
}

func TestTotalCanBeAKey(t *testing.T) {
	got, err := convert(strings.NewReader("page,views\na,1\nb,2\n\"Total\",3\ntotal,5\n"), pages)
	require.NoError(t, err)
	assert.Len(t, strings.Fields(got), 4)
}

func TestRowsAreBounded(t *testing.T) {
	for row, want := range map[string]string{
		strings.Repeat("x", sheet.MaxRow+1):       "line 2: the row is longer than 1 MiB",
		`"` + strings.Repeat("x\n", sheet.MaxRow): "line 2: the row is longer than 1 MiB",
		strings.Repeat(",", 20_000):               "line 2: the row has more than",
	} {
		_, err := convert(strings.NewReader("page\n"+row), pages)
		assert.ErrorContains(t, err, want)
	}
}

func TestRowCutByAReadErrorIsNotAWrite(t *testing.T) {
	broken := errors.New("broken")
	got, err := convert(io.MultiReader(strings.NewReader("page,views\na,1\nb,12"), iotest.ErrReader(broken)), pages)
	require.ErrorIs(t, err, broken)
	assert.Equal(t, "\n"+`{"page":"a","views":"1"}`, got)
}
