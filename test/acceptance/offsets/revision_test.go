package offsets

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/intake"
	"mergeq/test/apptest"
)

const lastValue = `{"columns": [{"name": "n"}]}`

// lagging returns a function that queues a write as a server would that hears of no later change to a table.
func lagging(t *testing.T, table apptest.Table) func(body string) {
	service := table.Server.Service
	known := service.Catalog.Cached(table.Name)
	return func(body string) {
		t.Helper()
		_, err := service.Intake.Write(t.Context(), known, intake.Request{Body: []byte(body)})
		require.NoError(t, err)
	}
}

func TestAWriteKeepsTheMeaningThatItWasAcceptedWith(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		addUnderOld := lagging(t, table)
		table.Do(200, put, "", lastValue)

		add(table, 10)
		addUnderOld(`{"k":"a","n":1,"a":"only the old definition has this"}`)
		add(table, 20)
		addUnderOld(`{"k":"a","n":2}`)
		assert.EqualValues(t, 22, table.Get("/rows?key=a&pending=true").Get("rows.0.n").Int())
		assert.Equal(t, `[4,0]`, table.Update().Get("[records,rejected]").Raw)
		assert.EqualValues(t, 22, total(table))

		// A replay is read under today's definition.
		table.Do(200, post, "/seek", `{"to": 3, "force": true}`)
		table.Update()
		assert.EqualValues(t, 2, total(table))
	})
}

func TestAWriteGoesToTheTargetThatItWasAcceptedFor(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		table := server.Declare("t", apptest.Counter)
		addUnderOld := lagging(t, table)
		table.Do(200, put, "", apptest.With(apptest.Counter, `"target": "other"`))

		addUnderOld(`{"k":"a","n":1}`)
		add(table, 10)
		assert.EqualValues(t, 10, table.Get("/rows?key=a&pending=true").Get("rows.0.n").Int())
		table.Update()
		assert.EqualValues(t, 10, total(table))
		assert.EqualValues(t, 1, total(server.Declare("former", apptest.With(apptest.Counter, `"target": "t"`))))
	})
}

func TestAnUnknownRevisionStopsTheUpdate(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		for name, cure := range map[string]struct {
			query, definition string
			want              int64
		}{
			"declared": {"", apptest.Counter, 11},
			"forced":   {"?force=true", lastValue, 1},
		} {
			table := server.Declare(name, apptest.Counter)
			addUnderLost := lagging(t, table)
			table.Do(200, put, "", lastValue)
			in.Exec("DELETE FROM " + in.Own("revisions")) // As a restore from before that definition would.

			add(table, 10)
			addUnderLost(`{"k":"a","n":1}`)
			reply := table.Do(409, post, "/update", "")
			assert.Contains(t, reply.Get("detail").String(), "declare that definition again")
			assert.Equal(t, "failing 1", state(table))
			assert.EqualValues(t, 10, total(table), "what came before it is applied")

			table.Do(200, put, cure.query, cure.definition)
			table.Update()
			assert.Equal(t, cure.want, total(table), name)
			assert.Equal(t, "ok 0", state(table))
		}
	})
}

func TestAWithdrawnTableIsUpdatedUntilItIsEmpty(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		table, view := server.Declare("t", apptest.Counter), server.Declare("view", apptest.With(apptest.Counter, `"target": "t"`))
		addLate := lagging(t, table)
		table.Do(200, post, "/pause", "")
		table.Do(204, http.MethodDelete, "", "")
		listed := func() string { return server.Do(200, get, "/v1/depth", "").Get("tables.#.[table,withdrawn,depth]").Raw }
		assert.Equal(t, `[["view",0]]`, listed())

		addLate(`{"k":"a","n":1}`)
		assert.Equal(t, `[["t",true,1],["view",0]]`, listed())
		assert.Equal(t, "paused 1", state(table))
		assert.Equal(t, []string{"0"}, lines(table.Get("/records"), "offset"))

		table.Do(200, post, "/resume", "")
		until(t, `[["view",0]]`, listed)
		assert.EqualValues(t, 1, total(view))
		table.Do(404, get, "/depth", "")
	})
}

func TestAChildFindsItsParentInAWithdrawnTable(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		in.Exec("CREATE TABLE parent (id integer PRIMARY KEY)")
		in.Exec("CREATE TABLE child (id integer PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id))")
		server := in.Start()
		parent, child := server.Declare("parent", `{}`), server.Declare("child", `{}`)
		addLate := lagging(t, parent)
		parent.Do(204, http.MethodDelete, "", "")
		addLate(`{"id":1}`)
		child.Write(`{"id":1}{"id":2}`)
		assert.Equal(t, `[1,1]`, child.Update().Get("[rows.inserted,rejected]").Raw)
	})
}
