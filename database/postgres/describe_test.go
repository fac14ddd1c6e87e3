package postgres_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/database/backend"
	"mergeq/database/postgres"
	"mergeq/table"
	"mergeq/test/apptest"
)

// A snapshotCounter counts snapshots, each of which costs two round trips.
type snapshotCounter struct {
	database.Engine
	snapshots int
}

func (c *snapshotCounter) Snapshot(ctx context.Context) (backend.Session, error) {
	c.snapshots++
	return c.Engine.Snapshot(ctx)
}

func TestOnlyAChangedTableNeedsASnapshot(t *testing.T) {
	in := apptest.New(t, apptest.Postgres)
	in.Exec("CREATE TABLE t (k int PRIMARY KEY, n int)")
	engine, err := postgres.Open(in.Database, "counted")
	require.NoError(t, err)
	counter := &snapshotCounter{Engine: engine}
	db := database.New(counter)
	defer func() { require.NoError(t, db.Close()) }()
	shape, err := db.Describe(t.Context(), "t")
	require.NoError(t, err)
	declared, err := table.Bind(table.Definition{Name: "t"}, shape, table.NoRules)
	require.NoError(t, err)

	counter.snapshots = 0
	current, err := db.Current(t.Context(), declared)
	require.NoError(t, err)
	require.Same(t, declared, current)
	require.Zero(t, counter.snapshots)

	in.Exec("ALTER TABLE t ALTER n SET DEFAULT 7")
	current, err = db.Current(t.Context(), declared)
	require.NoError(t, err)
	require.Equal(t, "7", current.Shape.Field("n").Default)
	require.Equal(t, 1, counter.snapshots)
}

func TestOwnTablesAreThoseOfTheMigrations(t *testing.T) {
	in := apptest.New(t, apptest.Postgres)
	engine, err := postgres.Open(in.Database, "own")
	require.NoError(t, err)
	defer func() { require.NoError(t, engine.Close()) }()
	require.NoError(t, engine.Migrate(t.Context()))
	session, err := engine.Connect(t.Context())
	require.NoError(t, err)
	defer session.Release()

	const query = "SELECT tablename FROM pg_tables WHERE schemaname = 'own'"
	created, err := backend.Collect(t.Context(), session, backend.ScanValue[string], query)
	require.NoError(t, err)
	require.ElementsMatch(t, created, postgres.OwnTables)
}
