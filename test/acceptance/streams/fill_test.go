package streams_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
)

func TestALateTableGetsWhatTheOthersGot(t *testing.T) {
	const totals = `{"stream": "s", "key": ["k"], "columns": [
		{"name": "k", "type": "text", "from": "who"}, {"name": "n", "type": "int", "merge": "sum", "at_least": 0}]}`
	fromEarliest := apptest.With(totals, `"start": "earliest"`)

	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		in.Exec("CREATE TABLE strict (k varchar(20) PRIMARY KEY, n bigint CHECK (n < 100))")
		server := in.Start()
		stream := server.DeclareStream("s", `{"id": "id", "on_invalid": "reject"}`)
		early := server.Declare("early", totals)
		stream.Write(`{"id":1,"who":"a","n":1} {"id":2,"who":"a","n":-2} {"id":3,"who":"b","n":-3} {"id":4,"who":"a","n":-4}`)
		stream.Write(`{"id":1,"who":"a","n":1} {"id":2,"who":"a","n":2} {"id":5,"who":"a","n":500}`)
		stream.Update()
		stream.Do(http.StatusOK, http.MethodPost, "/rejects/1/retry", `{"id":2,"who":"a","n":20}`)
		assert.EqualValues(t, 1, stream.Do(http.StatusOK, http.MethodDelete, "/rejects?key=b", "").Get("discarded").Int())

		late, strict := server.Declare("late", fromEarliest), server.Declare("strict", fromEarliest)
		assert.EqualValues(t, 2, stream.Get("/depth").Get("partitions.0.fill").Int())
		late.Do(http.StatusConflict, http.MethodGet, "/rows?key=a&pending=true", "")
		stream.Do(http.StatusOK, http.MethodPost, "/rejects/3/retry", `{"id":4,"who":"a","n":40}`)
		stream.Update()

		assert.JSONEq(t, `[{"k":"a","n":561}]`, early.Rows())
		assert.JSONEq(t, early.Rows(), late.Rows())
		assert.JSONEq(t, `[{"k":"a","n":61}]`, strict.Rows())
		assert.JSONEq(t, `["strict"]`, stream.Get("/rejects").Get("rejects.#.table").Raw)
		assert.Zero(t, stream.Get("/depth").Get("depth").Int())
	})
}
