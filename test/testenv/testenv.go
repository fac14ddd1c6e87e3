// Package testenv gives a test what it needs from outside its own process, and removes that after the test.
// It is a thin layer over package harness.
//
// This file hands out the shared services that scripts/services starts, and private.go starts servers that a test
// may break. program.go builds mergeq and runs programs. Each of them skips a test whose needs are not met, by the
// rules in skip.go: always under -short, and never in CI or under make test, where the test fails instead.
package testenv

import (
	"context"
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
	server := PostgresServer(t)
	name := Name()
	address, err := harness.CreateDatabase(context.Background(), server, name)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, harness.DropDatabase(context.Background(), server, name)) })
	return address
}

// Name returns a name that no other test uses, fit for a namespace, topic or table.
func Name() string { return harness.UniqueName("test") }
