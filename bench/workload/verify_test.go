package workload_test

import (
	"database/sql"
	"path/filepath"
	"testing"

	_ "github.com/mattn/go-sqlite3"
	"github.com/stretchr/testify/require"

	"mergeq/bench/workload"
)

// SQLite merges the writes here, so the expected table is checked against a second opinion.
const upsert = `
INSERT INTO page_stats VALUES (?1->>'page', ?1->>'views', ?1->>'bytes', ?1->>'last_seen', ?1->>'referrer')
ON CONFLICT DO UPDATE SET views = views + excluded.views, bytes = bytes + excluded.bytes,
	last_seen = max(last_seen, excluded.last_seen), referrer = excluded.referrer`

func TestVerifyCatchesAWrongTable(t *testing.T) {
	for damage, complaint := range map[string]string{
		"UPDATE page_stats SET views = views + 1 WHERE rowid = 3":   "unexpected row",
		"UPDATE page_stats SET referrer = NULL WHERE rowid = 3":     "unexpected row",
		"UPDATE page_stats SET last_seen = '2025-01-01T00:00:00Z'":  "unexpected row",
		"INSERT INTO page_stats (page, views) VALUES ('/stray', 1)": "unexpected row",
		"DELETE FROM page_stats WHERE rowid <= 2":                   "2 rows are missing",
	} {
		t.Run(damage, func(t *testing.T) {
			w := workload.Hot(workload.Plain(), 200, 20)
			db := apply(t, w)
			require.NoError(t, w.Verify(t.Context(), db))

			_, err := db.ExecContext(t.Context(), damage)
			require.NoError(t, err)
			require.ErrorContains(t, w.Verify(t.Context(), db), complaint)
		})
	}
}

func TestVerifyCatchesOneLostWrite(t *testing.T) {
	w := workload.Hot(workload.Plain(), 200, 20)
	require.Error(t, w.Verify(t.Context(), apply(t, w.First(199))))
}

func openSQLite(t *testing.T) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite3", filepath.Join(t.TempDir(), "db")+"?_sync=off")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func apply(t *testing.T, w workload.Workload) *sql.DB {
	t.Helper()
	db := openSQLite(t)
	_, err := db.ExecContext(t.Context(), "CREATE TABLE "+w.Table+w.Schema(workload.PostgresTypes))
	require.NoError(t, err)
	for _, write := range w.Batches(1) {
		_, err := db.ExecContext(t.Context(), upsert, string(write))
		require.NoError(t, err)
	}
	return db
}
