package sqlite_test

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/database/sqlite"
	"mergeq/table"
)

func TestAFileThatNeedsAMissingModuleOpensAndOnlyThatTableIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "app.db")
	app, err := sql.Open("sqlite3", path)
	require.NoError(t, err)
	// No build has this module, so its table is put in the schema as another build would have left it.
	_, err = app.ExecContext(t.Context(), `CREATE TABLE t (k integer PRIMARY KEY); CREATE TABLE plain (k integer PRIMARY KEY);
		CREATE TRIGGER copy AFTER INSERT ON t BEGIN INSERT INTO words (k) VALUES (new.k); END;
		PRAGMA writable_schema = ON;
		INSERT INTO sqlite_schema VALUES ('table', 'words', 'words', 0, 'CREATE VIRTUAL TABLE words USING absent(k)')`)
	require.NoError(t, err)
	require.NoError(t, app.Close())

	engine, err := sqlite.Open(path, "mergeq")
	require.NoError(t, err)
	db := database.New(engine)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	_, err = db.Survey(t.Context(), table.Definition{Target: "plain", AllColumns: true}, table.NoRules)
	require.NoError(t, err)
	_, err = db.Survey(t.Context(), table.Definition{Target: "t", AllColumns: true}, table.NoRules)
	require.ErrorAs(t, err, new(*table.DefinitionError))
	require.ErrorContains(t, err, "no such module: absent")
}
