package sqlite_test

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database/backend"
	"mergeq/database/sqlite"
	"mergeq/table"
)

// begin returns a transaction on a new database, and its table t, which the statements make.
func begin(t *testing.T, statements string) (backend.Session, *table.Table) {
	engine, err := sqlite.Open(filepath.Join(t.TempDir(), "app.db"), "mergeq")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, engine.Close()) })
	require.NoError(t, engine.Migrate(t.Context()))
	session, err := engine.Begin(t.Context(), "t")
	require.NoError(t, err)
	t.Cleanup(session.Release)
	_, err = session.ExecContext(t.Context(), statements)
	require.NoError(t, err)
	shape, err := session.Describe(t.Context(), "t")
	require.NoError(t, err)
	bound, err := table.Bind(table.Definition{AllColumns: true}, shape, table.NoRules)
	require.NoError(t, err)
	return session, bound
}

func TestASlowTriggerEndsWithItsContext(t *testing.T) {
	session, bound := begin(t, `CREATE TABLE t (k integer PRIMARY KEY);
		CREATE VIEW endless AS WITH RECURSIVE c (i) AS (SELECT 1 UNION ALL SELECT i FROM c) SELECT count(*) FROM c;
		CREATE TRIGGER slow AFTER INSERT ON t BEGIN SELECT * FROM endless; END`)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := session.Insert(ctx, bound, []int{0}, []table.Row{{table.N(1)}, {table.N(2)}})
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestALoadEndsWithItsContext(t *testing.T) {
	session, bound := begin(t, "CREATE TABLE t (k integer PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	found := 0
	err := session.Load(ctx, bound, nil, []table.Row{{table.N(1)}, {table.N(2)}}, true, func(int) {
		found++
		cancel()
	})
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, 1, found)
}
