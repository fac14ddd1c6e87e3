package streams_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

// versioned is a table of the stream s, without its ops.
const versioned = `{"stream": "s", "key": ["k"], "version": "v", "columns": [{"name": "k", "type": "text"}, {"name": "v", "type": "int"}]}`

func TestOnlyATableThatResumesKeepsItsDeletes(t *testing.T) {
	deleting, merging := apptest.With(versioned, `"ops": ["delete"]`), apptest.With(versioned, `"ops": ["merge"]`)
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		stream := server.DeclareStream("s", `{}`)
		for _, name := range []string{"resumed", "purged", "moved", "dropped", "own"} {
			server.Declare(name, deleting)
		}
		stream.Write(`{"k":"a","v":5}`)
		stream.Update()

		for _, name := range []string{"resumed", "moved", "dropped"} {
			server.Table(name).Do(http.StatusNoContent, http.MethodDelete, "", "")
		}
		server.Table("purged").Do(http.StatusNoContent, http.MethodDelete, "?purge=true", "")
		server.Table("own").Do(http.StatusNoContent, http.MethodDelete, "?purge=true", "")
		var remembered int
		require.NoError(t, in.SQL.QueryRowContext(t.Context(), "SELECT count(*) FROM "+in.Own("memos")).Scan(&remembered))
		assert.Equal(t, 3, remembered)

		in.Exec("DROP TABLE dropped")
		resumed := server.Declare("resumed", merging)
		own := server.Declare("own", `{"key": ["k"], "version": "v", "columns": [{"name": "k"}, {"name": "v"}]}`)
		clean := []apptest.Table{
			own, server.Declare("purged", merging), server.Declare("dropped", merging),
			server.Declare("moved", apptest.With(merging, `"target": "elsewhere"`)),
		}
		for _, queue := range []apptest.Table{stream, own} {
			queue.Write(`{"k":"a","v":3}`)
			queue.Update()
		}
		assert.JSONEq(t, `[]`, resumed.Rows())
		for _, table := range clean {
			assert.JSONEq(t, `[{"k":"a","v":3}]`, table.Rows(), table.Name)
		}
	})
}

func TestOnlyATableThatResumesKeepsItsRejects(t *testing.T) {
	const loose = `{"stream": "s", "start": "earliest", "key": ["k"], "columns": [
		{"name": "k", "type": "text"}, {"name": "n", "type": "int", "merge": "sum", "at_least": 0}]}`
	const strict = `{"stream": "s", "start": "earliest", "key": ["k"], "columns": [
		{"name": "k", "type": "text"}, {"name": "n", "type": "int", "merge": "sum", "at_most": 9}]}`
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		stream := server.DeclareStream("s", `{"on_invalid": "reject"}`)
		early := server.Declare("early", loose)
		stream.Write(`{"k":"a","n":1} {"k":"a","n":-1} {"k":"a","n":10} {"k":"a","n":100}`)
		stream.Update()
		purged, rebuilt, resumed := server.Declare("purged", strict), server.Declare("rebuilt", strict), server.Declare("resumed", strict)
		stream.Update()
		// Each of the three has one settled reject and one open.
		stream.Do(http.StatusOK, http.MethodPost, "/rejects/2/retry", `{"k":"a","n":2}`)
		stream.Do(http.StatusOK, http.MethodPost, "/rejects/4/retry", `{"k":"a","n":2}`)
		stream.Do(http.StatusOK, http.MethodPost, "/rejects/6/retry", `{"k":"a","n":2}`)

		purged.Do(http.StatusNoContent, http.MethodDelete, "?purge=true", "")
		rebuilt.Do(http.StatusNoContent, http.MethodDelete, "", "")
		resumed.Do(http.StatusNoContent, http.MethodDelete, "", "")
		assert.JSONEq(t, `["rebuilt", "resumed"]`, stream.Get("/rejects").Get("rejects.#.table").Raw)
		assert.EqualValues(t, 3, stream.Get("/depth").Get("rejects").Int())
		// A retry must not use up a reject that no table can take.
		stream.Do(http.StatusConflict, http.MethodPost, "/rejects/7/retry", "")
		stream.Do(http.StatusOK, http.MethodPost, "/rejects/retry", "")

		in.Exec("DELETE FROM purged")
		in.Exec("DELETE FROM rebuilt")
		server.Declare("purged", loose)
		server.Declare("rebuilt", loose)
		server.Declare("resumed", `{"stream": "s", "key": ["k"], "columns": [{"name": "k"}, {"name": "n", "merge": "sum"}]}`)
		stream.Update()
		assert.JSONEq(t, `["resumed"]`, stream.Get("/rejects").Get("rejects.#.table").Raw)
		stream.Do(http.StatusOK, http.MethodPost, "/rejects/7/retry", "")
		assert.JSONEq(t, `[{"k":"a","n":111}]`, early.Rows())
		assert.JSONEq(t, early.Rows(), purged.Rows())
		assert.JSONEq(t, early.Rows(), rebuilt.Rows())
		assert.JSONEq(t, `[{"k":"a","n":103}]`, resumed.Rows())
	})
}
