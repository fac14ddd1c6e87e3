package sqlite_test

import (
	"path/filepath"
	"testing"

	"mergeq/database"
	"mergeq/database/databasetest"
	"mergeq/database/sqlite"
)

func TestConformance(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd ?#% name.db")
	open := func(namespace string) (database.Engine, error) { return sqlite.Open(path, namespace) }
	databasetest.Run(t, open, databasetest.Features{DeferredForeignKeys: true, PartialIndexes: true, NamesIgnoreCase: true})
}
