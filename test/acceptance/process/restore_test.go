package process

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database/backend"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

// overwriteMySQL replaces a database's tables with those of another, as loading a dump does.
func overwriteMySQL(t *testing.T, to, from string) {
	source, target := testenv.ConnectMySQL(t, from), testenv.ConnectMySQL(t, to)
	tables, err := backend.Collect(t.Context(), source, backend.ScanValue[string], "SHOW TABLES")
	require.NoError(t, err)
	for _, name := range tables {
		const load = "DROP TABLE IF EXISTS %[1]s; CREATE TABLE %[1]s LIKE %[2]s.%[1]s; INSERT INTO %[1]s SELECT * FROM %[2]s.%[1]s"
		_, err := target.ExecContext(t.Context(), fmt.Sprintf(load, name, databaseName(t, from)))
		require.NoError(t, err)
	}
}

func TestMySQLRestoredInPlaceCatchesUpAndItsCopyIsRefused(t *testing.T) {
	t.Parallel()
	testenv.EachFlavor(t, func(t *testing.T, flavor harness.Flavor) {
		database, backup, dir := testenv.FlavorDatabase(t, flavor), testenv.FlavorDatabase(t, flavor), t.TempDir()
		flags := []string{"--data-dir", dir, "--database", database}
		startCounting(t, flags...).stop()
		overwriteMySQL(t, backup, database)
		require.Contains(t, requireRefusal(t, "--data-dir", dir, "--database", backup), databaseName(t, backup))

		s := serve(t, nil, flags...)
		s.count(t)
		s.requireCount(t, 2)

		overwriteMySQL(t, database, backup)
		s.awaitStatus(t, 202, post, counterPath+"/writes", `{"k":"a","n":1}`)
		s.awaitStatus(t, 200, post, counterPath+"/update", "")
		s.requireCount(t, 3)
		s.awaitStatus(t, 200, post, counterPath+"/trim", "")
		s.stop()
		serve(t, nil, flags...).requireCount(t, 3)
	})
}
