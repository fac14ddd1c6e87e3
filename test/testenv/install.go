package testenv

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/harness"
)

// Python returns the interpreter of a virtual environment that has some pinned packages, such as "six==1.17.0".
// Tests share the environment, so they must not change it.
func Python(t testing.TB, requirements ...string) string {
	t.Helper()
	return install(t, "python3", harness.Python, requirements)
}

// PythonClient is Python with mergeq's wheel too, built from this checkout and installed outside it.
func PythonClient(t testing.TB, requirements ...string) string {
	t.Helper()
	return install(t, "python3", harness.PythonClient, requirements)
}

// NodeModules returns a folder whose node_modules has some pinned packages, such as "winston@3.17.0".
// The folder is the test's own, to copy scripts into. The packages are shared, so it must not change them.
func NodeModules(t testing.TB, packages ...string) string {
	t.Helper()
	return linkModules(t, install(t, "npm", harness.NodeModules, packages))
}

// TypeScriptClient is NodeModules with mergeq's npm package too, built from this checkout and installed outside it.
func TypeScriptClient(t testing.TB, packages ...string) string {
	t.Helper()
	return linkModules(t, install(t, "npm", harness.TypeScriptClient, packages))
}

// An installer is one of harness's functions that install packages.
type installer func(ctx context.Context, packages ...string) (string, error)

func install(t testing.TB, program string, run installer, packages []string) string {
	t.Helper()
	Program(t, program)
	path, err := run(t.Context(), packages...)
	require.NoError(t, err)
	return path
}

func linkModules(t testing.TB, cached string) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.Symlink(filepath.Join(cached, "node_modules"), filepath.Join(dir, "node_modules")))
	return dir
}
