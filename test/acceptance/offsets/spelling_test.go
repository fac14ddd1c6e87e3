package offsets

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"mergeq/service/admin"
	"mergeq/table"
	"mergeq/test/apptest"
)

func TestAMixedColumnDoesNotFailAnUnchangedTablesFile(t *testing.T) {
	in := apptest.New(t, apptest.Embedded)
	const definition = `{"name": "t", "all_columns": true}`
	in.Exec("CREATE TABLE t (k integer PRIMARY KEY, at datetime); INSERT INTO t VALUES (1, 1710057600000)")
	server := in.Start()
	server.Declare("t", definition)
	in.Exec("INSERT INTO t VALUES (2, '2024-03-10 08:00:00'); ALTER TABLE t ADD COLUMN note text")
	server.Table("t").Update()

	var d table.Definition
	require.NoError(t, json.Unmarshal([]byte(definition), &d))
	_, _, err := server.Service.Admin.Declare(t.Context(), d, admin.DeclareOptions{Routine: true})
	require.NoError(t, err)
	_, _, err = server.Service.Admin.Declare(t.Context(), d, admin.DeclareOptions{})
	require.ErrorContains(t, err, "mixes spellings")
}
