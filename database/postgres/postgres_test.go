package postgres_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/database/databasetest"
	"mergeq/database/postgres"
	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

func TestConformance(t *testing.T) {
	url := testenv.Postgres(t)
	open := func(namespace string) (database.Engine, error) { return postgres.Open(url, namespace) }
	databasetest.Run(t, open, databasetest.Features{DeferredForeignKeys: true, PartialIndexes: true, NamesIgnoreCase: true})
}

func TestABadURLIsNotQuoted(t *testing.T) {
	_, err := postgres.Open("postgres://user:hunter2%zz@localhost/name", "mergeq")
	require.ErrorContains(t, err, "not valid")
	require.NotContains(t, err.Error(), "hunter2")
}

func TestARestartMigratesWhateverTheDateStyle(t *testing.T) {
	in := apptest.New(t, apptest.Postgres)
	in.Exec(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET DateStyle = German', current_database()); END $$`)
	for range 2 {
		engine, err := postgres.Open(in.Database, "restarted")
		require.NoError(t, err)
		assert.NoError(t, engine.Migrate(t.Context()))
		require.NoError(t, engine.Close())
	}
}

func TestAFailedConnectReturnsNoSession(t *testing.T) {
	engine, err := postgres.Open(testenv.Postgres(t), "mergeq")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, engine.Close()) })
	ctx, cancel := context.WithCancel(t.Context())
	cancel()

	session, err := engine.Connect(ctx)
	require.ErrorIs(t, err, context.Canceled)
	if session != nil { // require.Nil would pass a nil pointer inside the interface.
		t.Fatalf("got a session of the type %T", session)
	}
}
