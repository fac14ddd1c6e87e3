package offsets

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/internal/apptest"
	"mergeq/queue"
	"mergeq/service/catalog"
)

func TestTheDatabaseOverrulesACopyOfTheCatalog(t *testing.T) {
	for name, edit := range map[string]struct{ from, to string }{
		"of format 1":           {`"hash":"\d+",`, ``},
		"from before a restore": {`"merge":"sum"`, `"merge":"last"`},
	} {
		t.Run(name, func(t *testing.T) {
			table := apptest.New(t, apptest.Embedded).Start().Declare("t", apptest.Counter)
			add(table, 1)
			add(table, 2)

			// This is the cache of a server that started while the database was down.
			tables, file := table.Server.Service.Catalog, catalog.File(filepath.Join(t.TempDir(), "catalog.json"))
			require.NoError(t, tables.Save(t.Context(), file))
			saved, err := file.LoadCatalog(t.Context())
			require.NoError(t, err)
			edited := regexp.MustCompile(edit.from).ReplaceAll(saved, []byte(edit.to))
			require.NotEqual(t, saved, edited)
			require.NoError(t, file.SaveCatalog(t.Context(), edited))
			require.NoError(t, tables.Restore(t.Context(), file))

			table.Update()
			assert.EqualValues(t, 3, total(table))
		})
	}
}

func TestLiftingAStopKeepsTheMeaningOfRecordsWithoutARevision(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		const definition = `{"columns": [{"name": "n", "merge": %q}%s]}`
		in.Exec("CREATE TABLE t (k text PRIMARY KEY, n integer, unused integer); INSERT INTO t VALUES ('a', 10, 0)")
		table := in.Start().Declare("t", fmt.Sprintf(definition, "sum", `, {"name": "unused"}`))
		require.NoError(t, in.Queue.Append(t.Context(), topic(table), []queue.Record{{Value: []byte(`{"k":"a","n":1}`)}}))
		in.Exec("ALTER TABLE t DROP COLUMN unused")

		assert.Equal(t, "needs_force", table.Do(409, put, "", fmt.Sprintf(definition, "last", "")).Get("code").String())
		table.Do(409, put, "", `{"columns": []}`)
		table.Do(200, put, "", fmt.Sprintf(definition, "sum", ""))
		table.Update()
		assert.EqualValues(t, 11, total(table))
	})
}

func TestANewTableDoesNotInheritAFailure(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		table := server.Declare("t", apptest.Counter)
		in.Exec("ALTER TABLE t RENAME COLUMN n TO m")
		table.Do(409, post, "/update", "")
		table.Do(204, http.MethodDelete, "", "")

		server.Declare("t", `{"all_columns": true}`)
		require.NoError(t, server.Service.Updater.Board.Repair(t.Context()))
		assert.Equal(t, "ok 0", state(table))
	})
}

func TestMetricsShowAWithdrawnTableWhileItHasRecords(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		table := server.Declare("t", apptest.Counter)
		addLate := lagging(t, table)
		table.Do(200, post, "/pause", "")
		table.Do(204, http.MethodDelete, "", "")
		assert.NotContains(t, server.Do(200, get, "/metrics", "").Body, `table="t"`)

		addLate(`{"k":"a","n":1}`)
		assert.Contains(t, server.Do(200, get, "/metrics", "").Body, `mergeq_queue_depth{table="t"} 1`)
		assert.Equal(t, `[]`, server.Do(200, get, "/v1/tables", "").Get("tables").Raw)
	})
}

func TestADiscardRefusesLimitsInItsBody(t *testing.T) {
	table := apptest.New(t, apptest.Embedded).Start().Declare("t", apptest.Counter)
	table.Write(overflow + overflow + overflow)
	table.Update()
	table.Do(422, http.MethodDelete, "/rejects", `{"through": 1}`)
	assert.EqualValues(t, 2, table.Get("/rejects").Get("count").Int())
}
