package testenv

import (
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// Slow skips the test under -short. Call it first in a test that takes seconds of real time.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out slow tests")
	}
}

// service returns the address of a shared service, from the variable that scripts/services sets.
func service(t testing.TB, variable string) string {
	t.Helper()
	address := os.Getenv(variable)
	needs(t, variable, address != "")
	return address
}

// needs decides whether a test runs that depends on something besides Go and a C compiler.
// Under -short it never does. Otherwise a missing dependency is a skip, or a failure in CI.
func needs(t testing.TB, dependency string, present bool) {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short leaves out tests that need %s", dependency)
	}
	if !present && os.Getenv("CI") == "" {
		t.Skipf("this test needs %s: make test provides it", dependency)
	}
	require.True(t, present, "this test needs %s: see scripts/services and scripts/require", dependency)
}

// Extension skips a test, or in CI fails it, unless the shared PostgreSQL can create an extension.
func Extension(t testing.TB, name string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), PostgresServer(t))
	require.NoError(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	var available bool
	const query = "SELECT EXISTS (SELECT FROM pg_available_extensions WHERE name = $1)"
	require.NoError(t, conn.QueryRow(t.Context(), query, name).Scan(&available))
	needs(t, "PostgreSQL's extension "+name, available)
}
