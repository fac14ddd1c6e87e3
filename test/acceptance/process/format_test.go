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

// testdata holds what earlier programs stored when they were sent the requests of fillDevices: data folders in
// folders, and PostgreSQL, Kafka and Redis in clusters. None is ever written again. To add a release, build it and run
//
//	go test ./test/acceptance/process -run TestStored -keep NAME -keep-from PATH/TO/mergeq
//
// with the back ends running and pg_dump installed. Those named 2762d17 were made so, from a build of that commit.
var (
	keepName    = flag.String("keep", "", "add what a program stores to testdata, under this name")
	keepProgram = flag.String("keep-from", "", "the absolute path of that program (default: today's)")
)

func TestStoredFoldersOpen(t *testing.T) {
	if *keepName != "" {
		dir := newFixtureDir(t, "folders")
		storeDevices(t, "--data-dir", dir).stop()
		for _, lock := range []string{"queue.lock", "tables.db-migrate"} {
			require.NoError(t, os.RemoveAll(filepath.Join(dir, lock)))
		}
	}
	forEachFixture(t, "folders", func(t *testing.T, fixture string) {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(fixture)))
		s := serve(t, nil, "--data-dir", dir)
		checkOpened(t, s)
		s.call(t, 200, post, devices+"/resume", "")
		assert.Equal(t, `[6,4,1,0]`, s.devices(t, post, "/update", "[writes,duplicates,ignored,rejected]"))
		checkApplied(t, s)
		s.stop()
		checkApplied(t, serve(t, nil, "--data-dir", dir))
	})
}

// newFixtureDir returns where the fixture to keep belongs.
func newFixtureDir(t *testing.T, kind string) string {
	dir, err := filepath.Abs(filepath.Join("testdata", kind, *keepName))
	require.NoError(t, err)
	require.NoDirExists(t, dir)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	return dir
}

func forEachFixture(t *testing.T, kind string, check func(t *testing.T, fixture string)) {
	fixtures, err := filepath.Glob(filepath.Join("testdata", kind, "*"))
	require.NoError(t, err)
	require.NotEmpty(t, fixtures)
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) { check(t, fixture) })
	}
}

const (
	devices = "/v1/tables/devices"
	first   = `{"id":"a","v":1,"n":9223372036854775800,"tags":["x"],"price":"0.10"}{"id":"b","v":1,"n":1}{"id":"c","v":1,"n":1}{"id":"d","v":1,"n":1}`
)

// storeDevices runs fillDevices on the program whose format is being kept.
func storeDevices(t *testing.T, flags ...string) *server {
	if *keepProgram != "" {
		defer func(today string) { binary = today }(binary)
		binary = *keepProgram
	}
	s := serve(t, nil, flags...)
	fillDevices(t, s)
	return s
}

// fillDevices leaves one of everything that mergeq stores. The long dedup_window keeps its key and its delete in force.
func fillDevices(t *testing.T, s *server) {
	s.call(t, 201, put, devices, `{"key": ["id"], "version": "v", "partitions": 2, "dedup_window": "876000h", "columns": [
		{"name": "id", "type": "text"}, {"name": "v", "type": "int"}, {"name": "n", "type": "int", "merge": "sum"},
		{"name": "tags", "type": "json", "merge": "union"}, {"name": "price", "type": "decimal", "merge": "sum"}]}`)
	s.call(t, 202, post, devices+"/writes", first, "Idempotency-Key", "first")
	// The first write overflows, and is rejected. The second is a delete to remember.
	s.call(t, 200, post, devices+"/writes?wait=true", `{"id":"a","v":2,"n":100}{"$op":"delete","id":"b","v":5}`)
	s.call(t, 200, post, devices+"/pause", "")
	// The backlog is a request sent again, a write older than that delete, and one write to apply.
	s.call(t, 202, post, devices+"/writes", first, "Idempotency-Key", "first")
	s.call(t, 202, post, devices+"/writes", `{"id":"b","v":3,"n":1}{"id":"a","v":3,"n":1,"tags":["y","x"],"price":"0.20"}`)
}

// devices returns part of the answer of one of the table's routes.
func (s *server) devices(t *testing.T, method, route, path string) string {
	t.Helper()
	return gjson.Get(s.call(t, 200, method, devices+route, ""), path).Raw
}

// checkOpened checks what fillDevices left, before anything is applied.
func checkOpened(t *testing.T, s *server) {
	assert.JSONEq(t, `{"key": ["id"], "version": "v", "partitions": 2, "types": ["text", "int", "int", "json", "decimal"], "rules": ["max", "sum", "union", "sum"]}`,
		s.devices(t, get, "", `{key,version,partitions,"types":columns.#.type,"rules":columns.#.merge}`))
	assert.Equal(t, `["paused",4,1,[2,2],[true,true]]`, s.devices(t, get, "/depth", "[state,depth,rejects,partitions.#.offset,partitions.#.paused]"))
	assert.Equal(t, `[["pause","update"],6,3]`, s.devices(t, get, "/updates", "[updates.#.kind,updates.1.writes,updates.1.rows.inserted]"))
	assert.Equal(t, `[[1,1,1,0,{"id":"a","v":2,"n":100}]]`, s.devices(t, get, "/rejects", "rejects.#.[id,partition,offset,index,write]"))
	assert.Contains(t, s.devices(t, get, "/rejects", "rejects.0.error"), "out of range")

	backlog := s.call(t, 200, get, devices+"/records?from=stored", "")
	assert.Equal(t, `[[0,2,"first",["b","d"]],[0,3,["b"]],[1,2,"first",["a","c"]],[1,3,["a"]]]`,
		gjson.Get(backlog, "..#.[partition,offset,idempotency_key,writes.#.id]").Raw)
}

// checkApplied checks that the backlog of fillDevices has counted once, and that nothing is left.
func checkApplied(t *testing.T, s *server) {
	assert.Equal(t, "0", s.devices(t, post, "/update", "writes"))
	assert.Equal(t, `["ok",0,1]`, s.devices(t, get, "/depth", "[state,depth,rejects]"))
	assert.JSONEq(t, `[{"id":"a","v":3,"n":9223372036854775801,"tags":["x","y"],"price":"0.30"},
		{"id":"c","v":1,"n":1,"tags":null,"price":null}, {"id":"d","v":1,"n":1,"tags":null,"price":null}]`, s.devices(t, get, "/rows", "rows"))
	assert.Equal(t, "9223372036854775801", s.devices(t, get, "/rows?key=a", "rows.0.n"))

	// Keys must still go to the partitions that hold their earlier writes. This write changes nothing.
	queued := s.call(t, 202, post, devices+"/writes", `{"id":"a","v":1}`)
	assert.Equal(t, s.devices(t, get, "/rejects", "rejects.0.partition"), gjson.Get(queued, "offsets.0.partition").Raw)
	s.call(t, 200, post, devices+"/update", "")
}
