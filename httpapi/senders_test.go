package httpapi_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"mergeq/test/apptest"
)

// newStream declares a stream with no table, which keeps whatever it is sent.
func newStream(server *apptest.Server, name, definition string) apptest.Table {
	server.Do(201, http.MethodPut, "/v1/streams/"+name, definition)
	return server.Table(name)
}

// lastWrites returns the writes of the newest record, as a JSON array.
func lastWrites(stream apptest.Table) string {
	return gjson.Get(stream.Get("/records").Body, "..#.writes|@reverse|0").Raw
}

func TestStatus200MeansQueued(t *testing.T) {
	table := apptest.New(t, apptest.Embedded).Start().Declare("t", apptest.Counter)
	assert.Equal(t, `[1]`, table.Do(200, http.MethodPost, "/writes?status=200", `{"k": "a"}`).Get("[accepted,rejected]").Raw)
	table.Do(422, http.MethodPost, "/writes?status=200", `{"n": "many"}`)
	table.Do(422, http.MethodPost, "/writes?status=500", `{"k": "a"}`)
	assert.EqualValues(t, 1, table.Get("/depth").Get("depth").Int())
}

func TestOnlyTheMessagesOfASegmentBatchAreKept(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	for name, definition := range map[string]string{
		"bare": `{"on_invalid": "reject"}`, "wrapped": `{"id": "messageId", "envelope": "batch"}`,
	} {
		stream := newStream(server, name, definition)
		const messages = `[{"messageId": "1", "n": 1.50}, {"messageId": "2"}]`
		stream.Do(200, http.MethodPost, "/v1/batch", `{"writeKey": "SECRET", "batch": `+messages+`, "sentAt": "now"}`)
		stream.Do(200, http.MethodPost, "/v1/batch", `{"batch": [], "writeKey": "SECRET"}`)
		for _, body := range []string{
			``, `{"writeKey": "SECRET"}`, `{"batch": {"writeKey": "SECRET"}}`, `[{"batch": [], "writeKey": "SECRET"}]`,
			`{"batch": [{}], "writeKey": "SECRET"`, `{"batch": [{}], "batch": [{}]}`, `{"batch": [{}]} {"writeKey": "SECRET"}`,
		} {
			assert.NotContains(t, stream.Do(400, http.MethodPost, "/v1/batch", body).Body, "SECRET")
		}
		assert.JSONEq(t, messages, lastWrites(stream))
		assert.NotContains(t, stream.Get("/records").Body, "SECRET")
	}
}

// binaryMode returns the headers of a CloudEvent, and then some more.
func binaryMode(more ...string) []string {
	return append([]string{"ce-specversion", "1.0", "ce-id", "7", "ce-source", "/shop", "ce-type", "sale"}, more...)
}

func TestABinaryCloudEventBecomesTheStructuredOne(t *testing.T) {
	stream := newStream(apptest.New(t, apptest.Embedded).Start(), "events", `{"id": ["source", "id"]}`)
	for _, c := range []struct {
		headers    []string
		body, want string
	}{
		{nil, "{\n\"n\": 1\n}\n", `, "data": {"n": 1}`},
		{nil, `[{"n": 1}, {"n": 2}]`, `, "data": [{"n": 1}, {"n": 2}]`},
		{nil, ``, ``},
		{nil, `1}, {"id": "8"`, `, "data": "1}, {\"id\": \"8\""`},
		{nil, "\xff\x00", `, "data_base64": "/wA="`},
		{[]string{"Content-Type", "application/ld+json"}, `5`, `, "datacontenttype": "application/ld+json", "data": 5`},
		{[]string{"Content-Type", "text/csv"}, "n\n1", `, "datacontenttype": "text/csv", "data": "n\n1"`},
		{[]string{"Content-Type", "text/plain"}, `5`, `, "datacontenttype": "text/plain", "data": "5"`},
		{[]string{"Content-Type", "image/png"}, `abc`, `, "datacontenttype": "image/png", "data_base64": "YWJj"`},
		{[]string{"ce-subject", "K%C3%B6ln%20%22%2541+1 100%"}, ``, `, "subject": "Köln \"%41+1 100%"`},
		{[]string{"Ce-Subject", `"a \"b\""`}, ``, `, "subject": "a \"b\""`},
		{
			[]string{"Content-Type", "application/cloudevents+json"},
			`{"specversion": "1.0", "id": "7", "source": "/shop", "type": "sale", "data": 1}`, `, "data": 1`,
		},
	} {
		stream.Do(202, http.MethodPost, "/writes", c.body, binaryMode(c.headers...)...)
		assert.JSONEq(t, `[{"specversion": "1.0", "id": "7", "source": "/shop", "type": "sale"`+c.want+`}]`, lastWrites(stream))
	}

	const data = `{"source": "a", "id": 1}`
	stream.Do(400, http.MethodPost, "/writes", data, "ce-id", "7")
	stream.Do(400, http.MethodPost, "/writes", data, "ce-specversion", "1.0", "ce-source", "/shop", "ce-type", "sale")
	stream.Do(400, http.MethodPost, "/writes", data, binaryMode("ce-subject", "%ff")...)
	stream.Do(400, http.MethodPost, "/writes", data, binaryMode("ce-data", "1")...)
	stream.Do(400, http.MethodPost, "/writes", data+data, binaryMode()...)
	stream.Do(413, http.MethodPost, "/writes", strings.Repeat("x", 1<<20+1), binaryMode()...)
	stream.Do(202, http.MethodPost, "/writes", `"`+strings.Repeat("x", 2<<20)+`"`, binaryMode()...)
}

func TestAPlainTableTakesTheBodyUnlessItsColumnsAreAnEvents(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	counter := server.Declare("counter", apptest.Counter)
	counter.Do(202, http.MethodPost, "/writes", `{"k": "a", "n": 1}`, binaryMode()...)
	assert.JSONEq(t, `[{"k": "a", "n": 1}]`, lastWrites(counter))

	log := server.Declare("log", `{"key": ["id"], "columns": [{"name": "id", "type": "text"}, {"name": "specversion", "type": "text"},
		{"name": "source", "type": "text"}, {"name": "type", "type": "text"}, {"name": "data", "type": "json"}]}`)
	log.Do(202, http.MethodPost, "/writes", `{"id": "inner"}`, binaryMode()...)
	assert.Equal(t, "7", gjson.Get(lastWrites(log), "0.id").Str)
	log.Do(202, http.MethodPost, "/writes", `{"id": "whole", "specversion": "1.0"}`, binaryMode()...)
	assert.Equal(t, "whole", gjson.Get(lastWrites(log), "0.id").Str)
}
