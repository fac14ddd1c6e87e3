// Package testenv hands tests the real back ends that scripts/services starts.
//
// A test whose back end is not configured is skipped, except in CI and under
// make test, where it fails.
package testenv

import (
	"context"
	"crypto/rand"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// Kafka returns the brokers' addresses.
func Kafka(t testing.TB) string { return service(t, "MERGEQ_KAFKA") }

// Redis returns the server's URL.
func Redis(t testing.TB) string { return service(t, "MERGEQ_REDIS") }

// Postgres returns the URL of a new database, which is dropped after the test.
func Postgres(t testing.TB) string {
	t.Helper()
	server, name := service(t, "MERGEQ_DATABASE"), Name()
	administer(t, server, "CREATE DATABASE "+name)
	t.Cleanup(func() { administer(t, server, "DROP DATABASE "+name+" WITH (FORCE)") })

	address, err := url.Parse(server)
	require.NoError(t, err)
	address.Path = name
	return address.String()
}

// Name returns a name that no other test uses, fit for a namespace, topic or table.
func Name() string { return "test_" + strings.ToLower(rand.Text()[:12]) }

func administer(t testing.TB, server, statement string) {
	t.Helper()
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, server)
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close(ctx)) }()
	_, err = conn.Exec(ctx, statement)
	require.NoError(t, err)
}
