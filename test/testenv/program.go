package testenv

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/harness"
)

// mergeq is the path of the program that RunWithMergeq has built.
var mergeq string

// RunWithMergeq builds mergeq, runs a package's tests, and removes it again. Under -short it builds nothing.
// Call it from TestMain.
func RunWithMergeq(m *testing.M, build harness.Build) error {
	flag.Parse()
	if testing.Short() {
		m.Run()
		return nil
	}
	dir, err := os.MkdirTemp("", "mergeq-test-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // It is only a temporary folder.
	mergeq, err = build.Compile(context.Background(), dir)
	if err != nil {
		return err
	}
	m.Run() // The testing package keeps the result, and exits with it when TestMain returns.
	return nil
}

// Mergeq returns the path of the program that RunWithMergeq has built.
func Mergeq(t testing.TB) string {
	t.Helper()
	needs(t, "a built mergeq", true)
	require.NotEmpty(t, mergeq, "TestMain must call testenv.RunWithMergeq")
	return mergeq
}

// Program returns the path of an installed program that the test needs.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	needs(t, "the program "+name, err == nil)
	return path
}

// Start starts a command, which is killed after the test if it is still running.
func Start(t testing.TB, cmd *exec.Cmd) *harness.Process {
	t.Helper()
	process, err := harness.StartProcess(cmd, filepath.Join(t.TempDir(), "output.log"))
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	return process
}
