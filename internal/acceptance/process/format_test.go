package process

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

var keepFolder = flag.String("keep-folder", "", "write a data folder in today's format to testdata/NAME")

// Each folder in testdata was written by fillFolder when its format was current. None is ever written again.
func TestStoredFoldersOpen(t *testing.T) {
	if *keepFolder != "" {
		dir, err := filepath.Abs(filepath.Join("testdata", *keepFolder))
		require.NoError(t, err)
		require.NoDirExists(t, dir)
		fillFolder(t, dir)
	}
	folders, err := filepath.Glob("testdata/*")
	require.NoError(t, err)
	require.NotEmpty(t, folders)
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, os.DirFS(folder)))
			checkFolder(t, serve(t, nil, "--data-dir", dir))
		})
	}
}

const (
	devices = "/v1/tables/devices"
	first   = `{"id":"a","v":1,"n":9223372036854775800,"tags":["x"],"price":"0.10"}{"id":"b","v":1,"n":1}{"id":"c","v":1,"n":1}{"id":"d","v":1,"n":1}`
)

// fillFolder leaves one of everything that mergeq stores.
func fillFolder(t *testing.T, dir string) {
	s := serve(t, nil, "--data-dir", dir)
	s.call(t, 201, put, devices, `{"key": ["id"], "version": "v", "partitions": 2, "columns": [
		{"name": "id", "type": "text"}, {"name": "v", "type": "int"}, {"name": "n", "type": "int", "merge": "sum"},
		{"name": "tags", "type": "json", "merge": "union"}, {"name": "price", "type": "decimal", "merge": "sum"}]}`)
	s.call(t, 202, post, devices+"/writes", first, "Idempotency-Key", "first")
	s.call(t, 200, post, devices+"/writes?wait=true", `{"id":"a","v":2,"n":100}{"$op":"delete","id":"b","v":5}`)
	s.call(t, 200, post, devices+"/pause", "")
	s.call(t, 202, post, devices+"/writes", first, "Idempotency-Key", "first")
	s.call(t, 202, post, devices+"/writes", `{"id":"b","v":3,"n":1}{"id":"a","v":3,"n":1,"tags":["y","x"],"price":"0.20"}`)
	s.stop()
}

func checkFolder(t *testing.T, s *server) {
	read := func(method, route, path string) string {
		return gjson.Get(s.call(t, 200, method, devices+route, ""), path).Raw
	}
	assert.Equal(t, `["paused",1]`, read(get, "/depth", "[state,rejects]"))
	assert.Equal(t, `["pause","update"]`, read(get, "/updates", "updates.#.kind"))
	assert.Equal(t, `[{"id":"a","v":2,"n":100}]`, read(get, "/rejects", "rejects.#.write"))

	s.call(t, 200, post, devices+"/resume", "")
	assert.Equal(t, `[6,4,1,0]`, read(post, "/update", "[writes,duplicates,ignored,rejected]"))
	assert.JSONEq(t, `[{"id":"a","v":3,"n":9223372036854775801,"tags":["x","y"],"price":"0.30"},
		{"id":"c","v":1,"n":1,"tags":null,"price":null}, {"id":"d","v":1,"n":1,"tags":null,"price":null}]`, read(get, "/rows", "rows"))
	assert.Equal(t, "9223372036854775801", read(get, "/rows?key=a", "rows.0.n"))

	// Keys must still go to the partitions that hold their earlier writes.
	queued := gjson.Get(s.call(t, 202, post, devices+"/writes", `{"id":"a","v":9}`), "offsets.0.partition").Raw
	assert.Equal(t, read(get, "/rejects", "rejects.0.partition"), queued)
}
