package streams_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/cli/upload"
	"mergeq/client"
	"mergeq/httpapi/access"
	"mergeq/test/apptest"
)

// sumsBySubject is a table of the stream s, with the sum of n for each subject.
const sumsBySubject = `{"stream": "s", "key": ["who"], "columns": [
	{"name": "who", "type": "text", "from": "subject"}, {"name": "total", "type": "int", "from": "n", "merge": "sum", "at_least": 0}]}`

func TestAFedTableSharesItsStreamsQueue(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		stream := server.DeclareStream("s", `{}`)
		a, b := server.Declare("a", sumsBySubject), server.Declare("b", sumsBySubject)
		stream.Write(`{"subject": "x", "n": 1}`, "Content-Type", "application/cloudevents+json; charset=utf-8")
		stream.Write(`[{"subject": "x", "n": 2}]`, "Content-Type", "application/cloudevents-batch+json")

		depths := server.Do(200, "GET", "/v1/depth", "").Get(`tables.#.{table,stream,tables,depth}`).Raw
		require.JSONEq(t, `[{"table": "s", "stream": "s", "tables": ["a", "b"], "depth": 2}]`, depths)
		require.EqualValues(t, 2, a.Get("/depth").Get("depth").Int())
		require.JSONEq(t, `[{"who": "x", "total": 3}]`, b.Get("/merged").Get("rows").Raw)
		require.EqualValues(t, 2, a.Update().Get("writes").Int())
		require.JSONEq(t, `[{"who": "x", "total": 3}]`, b.Rows())
		require.JSONEq(t, `["s"]`, server.Do(200, "POST", "/v1/update", "").Get("updates.#.table").Raw)
		require.JSONEq(t, `[["s", 2]]`, server.Do(200, "GET", "/v1/activity", "").Get("tables.#.[table,accepted]").Raw)
		require.Equal(t, 1, strings.Count(server.Do(200, "GET", "/metrics", "").Body, "mergeq_queue_depth{"))

		for route, body := range map[string]string{
			"POST /writes": "{}", "GET /records": "", "GET /offsets": "", "GET /updates": "", "GET /rejects": "",
			"POST /seek": `{"to": "latest"}`, "POST /pause": "", "POST /resume": "", "POST /trim": "",
			"POST /rejects/retry": "", "POST /rejects/1/retry": "", "DELETE /rejects": "", "DELETE /rejects/1": "",
		} {
			method, path, _ := strings.Cut(route, " ")
			require.Equal(t, "s", a.Do(http.StatusConflict, method, path, body).Get("stream").Str, route)
		}
		for _, route := range []string{
			"GET /v1/tables/s", "DELETE /v1/tables/s", "GET /v1/tables/s/rows", "GET /v1/tables/s/merged",
			"GET /v1/streams/a", "DELETE /v1/streams/a",
		} {
			method, path, _ := strings.Cut(route, " ")
			server.Do(http.StatusNotFound, method, path, "")
		}
	})
}

func TestTokensAreLimitedByEitherKindOfName(t *testing.T) {
	in := apptest.New(t, apptest.Embedded)
	secret := func(names string) string { return strings.Repeat("x", 32) + names }
	tokens, err := access.Parse(secret("") + " admin\n" + secret("a") + " admin a\n" + secret("s") + " admin s\n" + secret("sa") + " admin s,a")
	require.NoError(t, err)
	server := in.Start(func(o *apptest.Options) { o.API.Tokens = tokens })
	stream, a := server.Stream("s"), server.Table("a")

	server.Token = secret("s")
	stream.Do(403, "PUT", "", `{"topic": "theirs"}`)
	stream.Do(201, "PUT", "", `{}`)
	a.Do(403, "PUT", "", sumsBySubject)
	server.Token = secret("a")
	a.Do(403, "PUT", "", sumsBySubject)
	server.Token = secret("sa")
	a.Do(201, "PUT", "", sumsBySubject)
	server.Token = secret("")
	server.Declare("private", strings.Replace(sumsBySubject, "total", "salary", 1))

	server.Token = secret("s")
	stream.Write(`{"subject": "x", "n": 1}`)
	a.Do(403, "GET", "/rows", "")
	a.Do(403, "GET", "/merged", "")

	in.Exec("ALTER TABLE private DROP COLUMN salary")
	require.Contains(t, stream.Do(409, "POST", "/update", "").Body, "salary")
	server.Token = secret("a")
	stream.Do(403, "GET", "/records", "")
	require.Equal(t, "failing", a.Get("/depth").Get("state").Str)
	for _, route := range []string{
		"POST /v1/tables/a/update", "POST /v1/update", "GET /v1/tables/a/depth", "GET /v1/depth", "GET /v1/tables/a/merged",
		"GET /v1/tables/a/rows?key=x&pending=true", "GET /v1/tables", "GET /v1/streams", "GET /metrics",
	} {
		method, path, _ := strings.Cut(route, " ")
		reply, err := server.Try(method, path, "")
		require.NoError(t, err)
		require.NotRegexp(t, "private|salary", reply.Body, route)
	}
}

func TestInvalidWritesBecomeRejectsInEveryPartition(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		stream := server.DeclareStream("s", `{"partitions": 4, "partition_by": "subject", "on_invalid": "reject", "envelope": "batch"}`)
		require.Equal(t, "no_table", stream.Do(409, "POST", "/writes", `{"subject": "x"}`).Get("code").Str)
		sums := server.Declare("a", sumsBySubject)
		stream.Do(400, "POST", "/writes", `{"batch": [{"subject": "x", "n": 1}`)

		receipt := stream.Do(200, "POST", "/writes?wait=true",
			`{"batch": [{"subject": "x", "n": 1}, {"n": 2}, 7, [{"subject": "x", "n": 4}], {"subject": "y", "n": -1}, {"subject": "z", "n": 8}]}`)
		require.JSONEq(t, `[6, 4]`, receipt.Get("[accepted,rejected]").Raw)
		require.JSONEq(t, `[{"who": "x", "total": 1}, {"who": "z", "total": 8}]`, sums.Rows())
	})
}

func TestADirectStreamKeepsItsWritesUntilItHasATable(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	stream := server.DeclareStream("s", `{"mode": "direct", "on_invalid": "reject"}`)
	stream.Do(202, "POST", "/writes?wait=true", `{"subject": "x", "n": 1}`)
	sums := server.Declare("a", sumsBySubject)
	stream.Update()
	require.EqualValues(t, 1, stream.Do(200, "POST", "/writes", `{"subject": "x", "n": 2}{"n": 4}`).Get("rejected").Int())
	require.JSONEq(t, `[{"who": "x", "total": 3}]`, sums.Rows())
}

func TestLargeBodiesOfEnvelopesAreCheckedWhole(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	stream := server.DeclareStream("s", `{"envelope": "batch"}`)
	sums := server.Declare("a", sumsBySubject)
	body := strings.Repeat("{\"batch\": [\n{\"subject\": \"x\", \"n\": 1},\n{\"subject\": \"x\", \"n\": 1}\n]}\n", 20_000)
	require.EqualValues(t, 40_000, stream.Write(body).Get("accepted").Int())
	refusal := stream.Do(422, "POST", "/writes", body+`{"batch": [{"subject": "x"}, {"n": 1}]}`)
	require.JSONEq(t, `[40001, 20000, 80001]`, refusal.Get("[index,envelope,line]").Raw)
	stream.Update()
	require.JSONEq(t, `[{"who": "x", "total": 40000}]`, sums.Rows())
}

func TestUploadsCountAnEnvelopeAsOne(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	stream := server.DeclareStream("s", `{"envelope": "batch"}`)
	sums := server.Declare("a", sumsBySubject)
	send := func(text string, resume upload.Mark) (upload.Mark, error) {
		input := upload.Input{Name: "in", Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }}
		return upload.Run(t.Context(), &client.Client{URL: server.URL}, "s", []upload.Input{input}, upload.Options{Resume: resume})
	}
	text := `{"batch": [{"subject": "x", "n": 1}, {"subject": "x", "n": 2}]}
		{"batch": [{"subject": "x", "n": -4}]}
		{"subject": "x", "n": 8}`
	mark, err := send(text, upload.Mark{})
	require.ErrorContains(t, err, "line 2")
	_, err = send(strings.Replace(text, "-4", "4", 1), mark)
	require.NoError(t, err)
	_, err = send("subject,n\nx,16\n", upload.Mark{})
	require.NoError(t, err)
	stream.Update()
	require.JSONEq(t, `[{"who": "x", "total": 31}]`, sums.Rows())
}

func TestCSVHeadingsNameTheFieldsThatColumnsRead(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	stream := server.DeclareStream("s", `{"id": "id"}`)
	sums := server.Declare("a", sumsBySubject)
	stream.Write("id,Subject,n,region\n1,x,\"1,200.0\",eu\n1,x,5,eu\n2,x,3,us\n", "Content-Type", "text/csv")
	require.Contains(t, stream.Get("/records").Body, `"region":"us"`)
	stream.Update()
	require.JSONEq(t, `[{"who": "x", "total": 1203}]`, sums.Rows())

	own := server.Declare("own", strings.Replace(sumsBySubject, `"stream": "s", `, "", 1))
	own.Write("subject,n\nx,1\n", "Content-Type", "text/csv")
	own.Do(422, "POST", "/writes", "subject,total\nx,1\n", "Content-Type", "text/csv")

	server.Declare("nested", strings.Replace(sumsBySubject, `"from": "n"`, `"from": "data.n"`, 1))
	refusal := stream.Do(422, "POST", "/writes", "id,subject,data.n\n3,x,1\n", "Content-Type", "text/csv")
	require.Contains(t, refusal.Get("detail").Str, "send JSON")
}

func TestAFieldThatSeveralColumnsReadKeepsItsDecimalMark(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	stream := server.DeclareStream("s", `{}`)
	sums := server.Declare("a", `{"stream": "s", "key": ["who"], "columns": [{"name": "who", "type": "text"},
		{"name": "given", "type": "int", "from": "n", "merge": "count"},
		{"name": "total", "type": "int", "from": "n", "merge": "sum"},
		{"name": "mean", "type": "float", "from": "n", "merge": "avg"}]}`)
	stream.Do(202, "POST", "/writes?decimal=comma", "who;n\nx;1.000\n", "Content-Type", "text/csv")
	stream.Do(202, "POST", "/writes?decimal=comma", `{"who": "x", "n": "3.000"}`)
	stream.Do(422, "POST", "/writes", "who,n\nx,1\ny,2\nTotal,3\n", "Content-Type", "text/csv")
	stream.Update()
	require.JSONEq(t, `[{"who": "x", "given": 2, "total": 4000, "mean": 2000}]`, sums.Rows())

	server.Declare("b", `{"stream": "s", "key": ["n"], "columns": [{"name": "n", "type": "text"}]}`)
	stream.Do(422, "POST", "/writes?decimal=comma", "who;n\nx;1.000\n", "Content-Type", "text/csv")
	stream.Do(422, "POST", "/writes?decimal=comma", `{"who": "x", "n": "3.000"}`)
}
