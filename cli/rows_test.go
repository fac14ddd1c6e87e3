package cli_test

import (
	"archive/zip"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/cli"
	"mergeq/test/apptest"
)

func TestAWorkbookGoesToAFileAndNotToATerminal(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
	counter.Write(`{"k": "007", "n": 1}`)
	counter.Update()
	args := []string{"rows", "counter", "--format", "xlsx", "--server", counter.Server.URL}

	printed := shell{t: t, url: counter.Server.URL}.run(0, args...)
	workbook, err := zip.NewReader(strings.NewReader(printed), int64(len(printed)))
	require.NoError(t, err)
	sheet, err := fs.ReadFile(workbook, "xl/worksheets/sheet1.xml")
	require.NoError(t, err)
	assert.Contains(t, string(sheet), ">007<")

	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	require.NoError(t, err)
	defer func() { require.NoError(t, terminal.Close()) }()
	var complaint strings.Builder
	assert.Equal(t, 2, (&cli.Console{Out: terminal, Err: &complaint}).Run(t.Context(), new(cli.Commands), args))
	assert.Contains(t, complaint.String(), "> counter.xlsx")
}

func TestAnExportThatBreaksOffFails(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100") // No body follows.
	}))
	defer server.Close()
	for _, format := range []string{"csv", "xlsx"} {
		assert.Contains(t, shell{t: t, url: server.URL}.run(7, "rows", "counter", "--format", format), "the output is incomplete")
	}
}
