package clients

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/harness"
	"mergeq/test/testenv"
)

// A driver is a program that carries out a plan with one client. Its arguments are the server's URL, a token and
// the plan's file. It prints an event for each thing that the client tells it.
type driver struct {
	name string
	// install puts the program and its client outside the checkout, and returns the command line.
	install func(*testing.T) []string
}

var drivers = []driver{
	{"go", installGo},
	{"python-threads", func(t *testing.T) []string { return installPython(t, "driver_threads.py") }},
	{"python-asyncio", func(t *testing.T) []string { return installPython(t, "driver_asyncio.py") }},
	{"typescript", installTypeScript},
}

// eachDriver runs a test for every driver, side by side.
func eachDriver(t *testing.T, test func(t *testing.T, command []string)) {
	testenv.Slow(t)
	t.Parallel()
	for _, d := range drivers {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			test(t, d.install(t))
		})
	}
}

func checkout(t *testing.T) string {
	dir, err := harness.Checkout(t.Context())
	require.NoError(t, err)
	return dir
}

// userEnviron is the environment for a user's program. The Go client must not need cgo, as the server does,
// and Node must not colour what it prints.
func userEnviron() []string {
	return harness.Environ("CGO_ENABLED=0", "GOWORK=off", "FORCE_COLOR=0")
}

// installGo builds the driver in a module of its own, which finds mergeq by a replace directive.
func installGo(t *testing.T) []string {
	dir := copyDriver(t, t.TempDir(), "driver.go")
	for _, args := range [][]string{
		{"mod", "init", "example.com/driver"},
		{"mod", "edit", "-require", "mergeq@v0.0.0", "-replace", "mergeq=" + checkout(t)},
		{"build", "-mod=mod", "-o", "driver"},
	} {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir = dir
		cmd.Env = userEnviron()
		_, err := harness.Run(cmd)
		require.NoError(t, err)
	}
	return []string{filepath.Join(dir, "driver")}
}

func installPython(t *testing.T, script string) []string {
	python := testenv.PythonClient(t)
	dir := copyDriver(t, t.TempDir(), script, "driver_plan.py")
	return []string{python, filepath.Join(dir, script)}
}

// installTypeScript's driver is JavaScript, whose types make lint checks against those that the package ships.
func installTypeScript(t *testing.T) []string {
	dir := copyDriver(t, testenv.TypeScriptClient(t), "driver.mjs")
	return []string{testenv.Program(t, "node"), filepath.Join(dir, "driver.mjs")}
}

// copyDriver copies files from testdata to a folder, and returns the folder.
func copyDriver(t *testing.T, dir string, names ...string) string {
	for _, name := range names {
		source, err := os.ReadFile(filepath.Join("testdata", name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), source, 0o600))
	}
	return dir
}

// An event is one line of JSON that a driver prints.
type event struct {
	// Kind says what the client has told the driver, and so which fields are set:
	//
	//	durable   An awaited write, in Seqs, is queued.
	//	raised    An awaited write has failed: Seqs, Reason and Unknown.
	//	callback  The error callback was called, with the same.
	//	unsent    Closing has failed, and did not send Seqs.
	//	unknown   Closing has failed, and Seqs may have been queued.
	//	depth     Depth, before the update and after it.
	//	pending   Row, with its queued writes.
	//	update    Writes and Duplicates.
	//	row       Row, for each row of the table.
	Kind       string `json:"kind"`
	Seqs       []int  `json:"seqs"`
	Reason     string `json:"reason"`
	Unknown    bool   `json:"unknown"`
	Depth      int    `json:"depth"`
	Writes     int    `json:"writes"`
	Duplicates int    `json:"duplicates"`
	Row        row    `json:"row"`

	// offset is where the line starts in the driver's output.
	offset int64
}

// events holds a driver's output by kind, in order.
type events map[string][]event

func readEvents(t *testing.T, path string) events {
	output, err := os.ReadFile(path)
	require.NoError(t, err)
	all := events{}
	var offset int64
	for line := range bytes.Lines(output) {
		e := event{offset: offset}
		require.NoError(t, json.Unmarshal(line, &e), "the driver printed %s", line)
		all[e.Kind] = append(all[e.Kind], e)
		offset += int64(len(line))
	}
	return all
}

// seqs returns the writes that the events of a kind name.
func (all events) seqs(kind string) []int {
	var seqs []int
	for _, e := range all[kind] {
		seqs = append(seqs, e.Seqs...)
	}
	return seqs
}
