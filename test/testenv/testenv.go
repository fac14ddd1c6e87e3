// Package testenv gives a test what it needs from outside its own process, and removes that after the test.
// It is a thin layer over package harness.
//
// This file hands out the shared services that scripts/services starts, and private.go starts servers that a test
// may break. program.go builds mergeq and runs programs, and install.go installs packages for Python and Node.
// Each of them skips a test whose needs are not met, by the rules in skip.go: always under -short, and never in CI
// or under make test, where the test fails instead.
package testenv

import (
	"context"
	"database/sql"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/harness"
)

// Kafka returns the brokers' addresses.
func Kafka(t testing.TB) string {
	t.Helper()
	return service(t, "MERGEQ_KAFKA")
}

// Redis returns the server's URL.
func Redis(t testing.TB) string {
	t.Helper()
	return service(t, "MERGEQ_REDIS")
}

// PostgresServer returns the URL of the shared database, for a test that creates or drops others.
func PostgresServer(t testing.TB) string {
	t.Helper()
	return service(t, "MERGEQ_DATABASE")
}

// Postgres returns the URL of a new database, which is dropped after the test.
func Postgres(t testing.TB) string {
	t.Helper()
	return newDatabase(t, PostgresServer(t))
}

// Flavors lists MySQL and MariaDB, for a test to range over.
var Flavors = []harness.Flavor{harness.FlavorMySQL, harness.FlavorMariaDB}

// EachFlavor runs a test on MySQL and on MariaDB.
func EachFlavor(t *testing.T, test func(*testing.T, harness.Flavor)) {
	t.Helper()
	for _, flavor := range Flavors {
		t.Run(string(flavor), func(t *testing.T) { test(t, flavor) })
	}
}

// FlavorServer returns the URL of the shared MySQL or MariaDB, for a test that creates databases or users.
//
// Debian has no MySQL, so scripts/services may go without it, and says so by an empty variable. That is a skip
// even under make test. .ci/run sees to it that MySQL is there.
func FlavorServer(t testing.TB, flavor harness.Flavor) string {
	t.Helper()
	if address, set := os.LookupEnv(flavor.Variable()); set && address == "" && flavor == harness.FlavorMySQL {
		t.Skip("this test needs MySQL: install it, or micromamba, and scripts/services will start it")
	}
	return service(t, flavor.Variable())
}

// FlavorDatabase returns the URL of a new database on MySQL or MariaDB, which is dropped after the test.
func FlavorDatabase(t testing.TB, flavor harness.Flavor) string {
	t.Helper()
	return newDatabase(t, FlavorServer(t, flavor))
}

// MySQL is FlavorDatabase for MySQL.
func MySQL(t testing.TB) string {
	t.Helper()
	return FlavorDatabase(t, harness.FlavorMySQL)
}

// MariaDB is FlavorDatabase for MariaDB.
func MariaDB(t testing.TB) string {
	t.Helper()
	return FlavorDatabase(t, harness.FlavorMariaDB)
}

// ConnectMySQL returns an application's connections to a mysql:// URL, which are closed after the test.
func ConnectMySQL(t testing.TB, address string) *sql.DB {
	t.Helper()
	db, err := harness.OpenMySQL(address)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func newDatabase(t testing.TB, server string) string {
	t.Helper()
	name := Name()
	address, err := harness.CreateDatabase(context.Background(), server, name)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, harness.DropDatabase(context.Background(), server, name)) })
	return address
}

// Name returns a name that no other test uses, fit for a namespace, topic or table.
func Name() string { return harness.UniqueName("test") }
