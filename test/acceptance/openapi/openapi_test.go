// Package openapi_test generates clients from a running server's /openapi.json, as docs/how-to/clients.md tells users
// to, and uses them.
//
// The programs in testdata take the same steps, one through each client, and print what they have decoded.
package openapi_test

import (
	"bytes"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

// The version of oapi-codegen is the Makefile's, which generates our own types with it.
const pythonGenerator = "openapi-python-client==0.29.1"

// transcript is what both programs print. Neither of its large integers survives a float64.
const transcript = `declared table counter
declared stream events
declared table totals
wrote 1
wrote 2
wrote 1 to the stream
depth 2 ok
record 0 9007199254740993
record 1 9223372036854775807
updated counter: 3 writes, 1 rejected, 2 inserted
updated events: 1 writes, 0 rejected, 1 inserted
row a 9007199254740993
row b 9223372036854775807
total 9007199254740993
reject 9223372036854775807
retried 1
history update
problem 422 invalid_write: object 1, column n
problem 409 needs_force: 2 repeated
problem 404 not_found
`

func TestGoClient(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	server, folder := apptest.New(t, apptest.Embedded).Start(), t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS("testdata/go")))

	// The Makefile installs the generator, unless it is in the cache.
	generator, _ := run(t, "../../..", testenv.Program(t, "make"), "--silent", "--eval=.SECONDEXPANSION:",
		"--eval=generator: $$(OAPI_CODEGEN); @echo $<", "generator")
	code, warnings := run(t, folder, strings.TrimSpace(generator), "-generate", "models,client", "-package", "main", server.URL+"/openapi.json")
	require.Empty(t, warnings)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "mergeq.gen.go"), []byte(code), 0o600))

	models, operations := namesIn(server)
	declared := declaredNames(code, `(?m)^type (\w+) `, `\(c \*Client\) (\w+)\(`)
	assert.Subset(t, declared, models)
	assert.Subset(t, declared, operations)

	printed, _ := run(t, folder, "go", "run", ".", server.URL)
	assert.Equal(t, transcript, printed)
}

func TestPythonClient(t *testing.T) {
	t.Parallel()
	python := testenv.Python(t, pythonGenerator)
	server, folder := apptest.New(t, apptest.Embedded).Start(), t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS("testdata/python")))

	// The generator runs the formatter that was installed with it.
	path := "PATH=" + filepath.Dir(python) + string(os.PathListSeparator) + os.Getenv("PATH")
	run(t, folder, "env", path, python, "-m", "openapi_python_client", "generate",
		"--url", server.URL+"/openapi.json", "--meta", "none", "--fail-on-warning")

	models, operations := namesIn(server)
	listing, _ := run(t, folder, python, "names.py")
	declared := declaredNames(listing, `(\w+)`)
	assert.Subset(t, declared, models)
	assert.Subset(t, declared, operations)

	printed, _ := run(t, folder, python, "main.py", server.URL)
	assert.Equal(t, transcript, printed)
}

// run returns what a program has printed. It must succeed.
func run(t *testing.T, folder, program string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = folder
	cmd.Stdout = &out
	cmd.Stderr = &errs
	require.NoError(t, cmd.Run(), "%s\n%s%s", cmd, &out, &errs)
	return out.String(), errs.String()
}

// namesIn returns the folded names of the document's schemas of objects, and of its operations.
func namesIn(server *apptest.Server) (models, operations []string) {
	document := gjson.Parse(server.Do(http.StatusOK, http.MethodGet, "/openapi.json", "").Body)
	for name, schema := range document.Get("components.schemas").Map() {
		if schema.Get("properties").Exists() || schema.Get("allOf").Exists() {
			models = append(models, fold(name))
		}
	}
	for _, id := range document.Get("paths.@dig:operationId").Array() {
		operations = append(operations, fold(id.Str))
	}
	return models, operations
}

// declaredNames returns the folded names that some patterns capture in a text.
func declaredNames(text string, patterns ...string) []string {
	var names []string
	for _, pattern := range patterns {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			names = append(names, fold(match[1]))
		}
	}
	return names
}

// fold makes listRows, ListRows and list_rows the same.
func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
