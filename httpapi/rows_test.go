package httpapi_test

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/httpapi"
	"mergeq/httpapi/xlsx"
	"mergeq/test/apptest"
)

func TestExportCanBeWrittenBack(t *testing.T) {
	const definition = `{"key": ["k"], "columns": [{"name": "k", "type": "text"}, {"name": "i", "type": "int"}, {"name": "f", "type": "float"},
		{"name": "d", "type": "decimal"}, {"name": "b", "type": "bool"}, {"name": "t", "type": "timestamp"}, {"name": "day", "type": "date"},
		{"name": "u", "type": "uuid"}, {"name": "j", "type": "json"}, {"name": "raw", "type": "bytes"}]}`
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		source := server.Declare("source", definition)
		source.Write(`{"k": "=1+1", "i": -5, "f": -1e-30, "d": "1.234", "b": true, "t": "2024-03-04T05:06:07.000008Z", "day": "2024-03-04",
			"u": "0b1f6f0e-3c5d-4a52-9d53-7c1c5a1f2b10", "j": {"a": [1, "x,y"]}, "raw": "+/8="}
			{"k": " padded ", "j": "text"} {"k": "two\r\nlines"} {"k": "'@quoted"}`)
		source.Update()
		csv, ndjson := source.Get("/rows?format=csv").Body, source.Get("/rows?format=ndjson").Body
		assert.Contains(t, csv, "\n'=1+1,-5,-1e-30,1.234,true,")

		fromCSV, fromNDJSON := server.Declare("from_csv", definition), server.Declare("from_ndjson", definition)
		postCSV(fromCSV, 200, "?wait", csv)
		fromNDJSON.Do(200, http.MethodPost, "/writes?wait", ndjson)
		assert.Equal(t, source.Rows(), fromCSV.Rows())
		assert.Equal(t, source.Rows(), fromNDJSON.Rows())
	})
}

func TestExportIsWholeUnlessLimited(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
	assert.Equal(t, "k,n,a\n", counter.Get("/rows?format=csv").Body)
	lines := []string{"k,n,a\n"}
	for i := range 10_500 {
		lines = append(lines, fmt.Sprintf("k%05d,%d,\n", i, i))
	}
	all := strings.Join(lines, "")
	postCSV(counter, 202, "", all)
	assert.Len(t, counter.Get("/merged?format=csv").Body, len(all))
	counter.Update()

	whole := counter.Do(200, http.MethodGet, "/rows", "", "Accept", "application/json;q=0.5, text/csv")
	assert.Equal(t, "text/csv; charset=utf-8", whole.Header.Get("Content-Type"))
	assert.Equal(t, all, whole.Body)
	assert.Equal(t, strings.Join(lines[:10_002], ""), counter.Get("/rows?format=csv&limit=10001").Body)
	assert.Equal(t, `{"k":"k00007","n":7,"a":null}`+"\n", counter.Get("/rows?format=ndjson&key=k00007").Body)
	assert.Len(t, counter.Do(200, http.MethodGet, "/rows", "", "Accept", "*/*").Get("rows").Array(), 100)
	counter.Do(422, http.MethodGet, "/rows?format=xml", "")
	counter.Do(422, http.MethodGet, "/merged?format=xml", "")
}

// sheetOf returns the XML of a workbook's first sheet.
func sheetOf(t *testing.T, reply apptest.Reply) string {
	workbook, err := zip.NewReader(strings.NewReader(reply.Body), int64(len(reply.Body)))
	require.NoError(t, err)
	sheet, err := fs.ReadFile(workbook, "xl/worksheets/sheet1.xml")
	require.NoError(t, err)
	return string(sheet)
}

func TestEveryReadOfRowsCanBeAWorkbook(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
	for i := range 3 {
		var writes strings.Builder
		for j := range 100 {
			fmt.Fprintf(&writes, `{"k": "%d%02d", "n": 1}`, i, j)
		}
		counter.Update() // The last hundred stay queued.
		counter.Write(writes.String())
	}
	for path, rows := range map[string]int{
		"/rows?": 200, "/rows?limit=150&columns=n&": 150, "/rows?key=none&": 0, "/rows?key=207&pending&": 1, "/merged?": 100,
	} {
		// Each is read often enough to show that it gives its slot back.
		for range httpapi.MaxWorkbooks + 1 {
			reply := counter.Get(path + "format=xlsx")
			assert.Equal(t, 1+rows, strings.Count(sheetOf(t, reply), "<row "), path)
			assert.Equal(t, `attachment; filename="counter.xlsx"`, reply.Header.Get("Content-Disposition"))
		}
	}
	assert.Contains(t, sheetOf(t, counter.Do(200, http.MethodGet, "/rows", "", "Accept", xlsx.MediaType)), ">007<")
}
