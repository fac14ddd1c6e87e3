package writes

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/test/apptest"
)

const get, put, post, del = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete

func TestWriteUpdateDepth(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		assert.JSONEq(t, `{"table": "t", "state": "ok", "depth": 0, "oldest_age_seconds": 0, "rejects": 0, "last_success_at": null, "last_error": null,
			"partitions": [{"partition": 0, "low": 0, "offset": 0, "high": 0, "depth": 0, "paused": false}]}`, table.Get("/depth").Body)

		assert.JSONEq(t, `{"accepted": 2, "offsets": [{"partition": 0, "offset": 0}]}`, table.Write(`[{"k":"a","n":1},{"k":"b","n":2}]`).Body)
		table.Update()
		table.Write(`{"k":"a","n":10,"a":"x"}{"$op":"delete","k":"b"}`)
		table.Write(`{"k":"c"}{"k":"a","n":100}`)
		depth := table.Get("/depth")
		assert.Equal(t, `[2,1,3]`, depth.Get("[depth,partitions.0.offset,partitions.0.high]").Raw)
		assert.Equal(t, gjson.Number, depth.Get("oldest_age_seconds").Type)
		assert.NotEmpty(t, depth.Get("last_success_at").String())

		assert.JSONEq(t, `[2, 4, true, {"inserted": 1, "changed": 1, "deleted": 1}, [{"partition": 0, "from": 1, "to": 3}]]`,
			table.Update().Get("[records,writes,complete,rows,partitions]").Raw)
		assert.JSONEq(t, `[{"k":"a","n":111,"a":"x"},{"k":"c","n":null,"a":null}]`, table.Rows())
		assert.JSONEq(t, `[{"k":"a","n":111,"a":"x"}]`, table.Get("/rows?key=a").Get("rows").Raw)
		assert.Equal(t, `[]`, table.Get("/rows?key=b").Get("rows").Raw)
	})
}

func TestDeclareReadListWithdraw(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server, other := in.Start(), in.Start()
		server.Table("t").Do(404, get, "", "")
		table := server.Declare("t", apptest.Counter)
		definition := other.Table("t").Get("").Body
		assert.JSONEq(t, `{"name": "t", "target": "t", "key": ["k"], "columns": [{"name": "k", "type": "text"},
			{"name": "n", "type": "int", "merge": "sum"}, {"name": "a", "type": "text", "merge": "last"}],
			"ops": ["merge", "update", "insert", "set", "delete"], "partitions": 1, "max_depth": 100000000,
			"on_gap": "fail", "keep_applied": "24h", "dedup_window": "24h", "mode": "queue"}`, definition)
		assert.JSONEq(t, definition, table.Do(200, put, "", definition).Body)
		assert.Equal(t, `["t"]`, other.Do(200, get, "/v1/tables", "").Get("tables.#.name").Raw)

		table.Write(`{"k":"a","n":1}`)
		assert.Equal(t, "backlog", table.Do(409, del, "", "").Get("code").String())
		table.Update()
		table.Do(204, del, "", "")
		table.Do(404, post, "/writes", `{"k":"a","n":1}`)
		other.Table("t").Do(404, post, "/update", "")
		assert.Equal(t, `[]`, other.Do(200, get, "/v1/tables", "").Get("tables").Raw)

		table = server.Declare("t", apptest.Counter)
		table.Write(`{"k":"a","n":10}`)
		assert.EqualValues(t, 1, table.Update().Get("records").Int())
		assert.EqualValues(t, 11, gjson.Get(table.Rows(), "0.n").Int())
	})
}

func TestServersDeclareOneTableTogether(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		statuses := make([]int, 3)
		var calls sync.WaitGroup
		for i, server := range []*apptest.Server{in.Start(), in.Start(), in.Start()} {
			calls.Go(func() {
				reply, err := server.Try(put, "/v1/tables/t", apptest.Counter)
				assert.NoError(t, err)
				statuses[i] = reply.Status
			})
		}
		calls.Wait()
		assert.ElementsMatch(t, []int{201, 200, 200}, statuses)
	})
}

func TestOneTablesFailureStopsNoOther(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		for _, name := range []string{"a", "b", "c"} {
			server.Declare(name, apptest.Counter).Write(`{"k":"x","n":1}`)
		}
		in.Exec("DROP TABLE b")
		updates := server.Do(200, post, "/v1/update", "")
		assert.Equal(t, `[["a",1,true],["b",0,false,"schema_changed"],["c",1,true]]`, updates.Get("updates.#.[table,writes,complete,error.code]").Raw)
		assert.Equal(t, `[["ok",0],["failing",1],["ok",0]]`, server.Do(200, get, "/v1/depth", "").Get("tables.#.[state,depth]").Raw)
	})
}

func TestRacingServersCountEachWriteOnce(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		const rounds = 25
		table := in.Start().Declare("t", apptest.With(apptest.Counter, `"partitions": 2`))
		servers := []*apptest.Server{table.Server, in.Start(), in.Start()}
		var calls sync.WaitGroup
		for _, server := range servers {
			calls.Go(func() {
				for range rounds {
					wrote, err := server.Try(post, table.Path("/writes"), `{"k":"a","n":1}{"k":"b","n":1}{"k":"c","n":1}`)
					assert.NoError(t, err)
					updated, err := server.Try(post, table.Path("/update"), "")
					assert.NoError(t, err)
					assert.Equal(t, []int{202, 200}, []int{wrote.Status, updated.Status}, updated.Body)
				}
			})
		}
		calls.Wait()
		assert.Equal(t, `[75,75,75]`, gjson.Get(table.Rows(), "#.n").Raw)
		assert.Zero(t, table.Get("/depth").Get("depth").Int())
	})
}

func TestPagesCoverEveryRowOnce(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		const rows = 2500
		server := in.Start()
		for name, key := range map[string]string{"keyed": `["a", "i"]`, "keyless": `[]`} {
			table := server.Declare(name, `{"key": `+key+`, "columns": [{"name": "a", "type": "text"}, {"name": "i", "type": "int"}]}`)
			var body strings.Builder
			for i := range rows {
				fmt.Fprintf(&body, `{"a":"%d","i":%d}`, i/1000, i)
			}
			table.Write(body.String())
			table.Update()

			seen := 0
			for page := table.Get("/rows?limit=499"); ; page = table.Get("/rows?limit=499&cursor=" + page.Get("next").String()) {
				for _, i := range page.Get("rows.#.i").Array() {
					require.EqualValues(t, seen, i.Int(), name)
					seen++
				}
				if page.Get("next").Type == gjson.Null {
					break
				}
			}
			assert.Equal(t, rows, seen)
			for _, query := range []string{"limit=0", "limit=10001", "cursor=nonsense", "key=0&key=0&key=0", "key=0&key=x"} {
				table.Do(422, get, "/rows?"+query, "")
			}
		}
	})
}

func TestErrorsAreProblemDocuments(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	for _, c := range []struct {
		method, path, body string
		status             int
		code, detail       string
	}{
		{get, "/nowhere", "", 404, "not_found", "no route"},
		{get, "/v1/tables/t/depth", "", 404, "not_found", "declare it"},
		{get, "/v1/update", "", 405, "method_not_allowed", "POST"},
		{put, "/v1/tables/Bad", apptest.Counter, 422, "invalid_definition", "lower-case"},
		{put, "/v1/tables/t", `{"key": `, 400, "malformed", "not valid JSON"},
		{put, "/v1/tables/t", `{"keys": []}`, 422, "invalid_definition", `no field "keys"`},
		{put, "/v1/tables/t", `{"key": "k"}`, 422, "invalid_definition", `"key" cannot be a JSON string`},
		{put, "/v1/tables/t", `{"target": "` + strings.Repeat("x", 1<<20) + `"}`, 413, "too_large", "1 MiB"},
	} {
		reply := server.Do(c.status, c.method, c.path, c.body)
		assert.Equal(t, "application/problem+json", reply.Header.Get("Content-Type"))
		assert.Equal(t, c.code, reply.Get("code").String())
		assert.Contains(t, reply.Get("detail").String(), c.detail)
	}
}
