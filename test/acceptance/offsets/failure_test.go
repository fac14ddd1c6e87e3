package offsets

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/offsetstore/memory"
	"mergeq/service/admin"
	"mergeq/table"
	"mergeq/test/apptest"
)

func TestAStopOutlastsARestart(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		const definition = `{"name": "t", "columns": [{"name": "n", "merge": "sum"}]}`
		in.Exec("CREATE TABLE t (k " + keyType(in) + " PRIMARY KEY, n bigint)")
		first := in.Start().Declare("t", definition)
		in.Exec("DROP TABLE t; CREATE TABLE t (k " + keyType(in) + " PRIMARY KEY, n bigint, needed text NOT NULL)")
		first.Do(409, post, "/update", "")
		first.Server.Stop()

		in.Offsets = memory.New()
		server := in.Start()
		assert.Equal(t, "failing 0", state(server.Table("t")))
		var d table.Definition
		require.NoError(t, json.Unmarshal([]byte(definition), &d))
		_, _, err := server.Service.Admin.Declare(t.Context(), d, admin.DeclareOptions{Routine: true})
		require.ErrorIs(t, err, table.ErrSchemaChanged)
		add(server.Table("t"), 1)
		server.Table("t").Do(409, post, "/update", "")

		in.Exec("DROP TABLE t; CREATE TABLE t (k " + keyType(in) + " PRIMARY KEY, n bigint)")
		assert.Equal(t, `[1,0]`, server.Table("t").Update().Get("[writes,rejected]").Raw)
		server.Stop()
		in.Offsets = memory.New()
		assert.Equal(t, "ok 0", state(in.Start().Table("t")))
	})
}

func TestAReplacedTopicIsNotTooDeep(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.With(apptest.Counter, `"max_depth": 3, "on_gap": "earliest"`))
		add(table, 1, 1, 1)
		table.Do(429, post, "/writes", `{"k":"a"}`)

		require.NoError(t, in.Queue.Delete(t.Context(), topic(table)))
		table.Update()
		assert.Equal(t, "ok 0", state(table))
		add(table, 1, 1, 1)
		table.Do(429, post, "/writes", `{"k":"a"}`)
	})
}
