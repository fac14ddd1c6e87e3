package httpapi_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

const ordersTable = `{"key": ["k"], "partitions": 2, "columns": [{"name": "k", "type": "text"},
	{"name": "n", "type": "int", "merge": "sum"}, {"name": "price", "type": "decimal"}, {"name": "day", "type": "date"}]}`

// invalidIndexes returns the places of the objects that an answer lists.
func invalidIndexes(reply apptest.Reply) []int {
	var indexes []int
	for _, index := range reply.Get("invalid.#.index").Array() {
		indexes = append(indexes, int(index.Int()))
	}
	return indexes
}

// randomObject returns what a sender might take for a write. Some are bad, and some are good only once they are normalized.
func randomObject(random *rand.Rand) string {
	pick := func(usual string, others ...string) string {
		if random.IntN(6) > 0 {
			return usual
		}
		return others[random.IntN(len(others))]
	}
	write := fmt.Sprintf(`{"k": %s, "n": %s, "price": %s, "day": %s%s}`,
		pick(`"a"`, `"b"`, `null`, `"\ud800"`, "\"\xff\""),
		pick(`1`, `"1,200"`, `"1.200"`, `"(5)"`, `"many"`, `-1`, `1e99`),
		pick(`2.5`, `"1,234"`, `"1.5"`, `"1,5"`, `"1 234"`, `[]`),
		pick(`"2024-03-04"`, `"4 Mar 2024"`, `"3/4/2024"`, `"13/4/2024"`, `"soon"`),
		pick(``, `, "other": 1`, `, "n": 2`, `, "$op": "never"`, ",\n\"$op\": \"set\""))
	return pick(write, write, write, write, `7`, `"text"`, `null`, `{}`)
}

// randomEnvelope returns an envelope of a few objects, or one object alone.
func randomEnvelope(random *rand.Rand) string {
	items := make([]string, random.IntN(4))
	for i := range items {
		items[i] = randomObject(random)
	}
	list := "[" + strings.Join(items, ",") + "]"
	forms := []string{randomObject(random), `{"batch": ` + list + `}`, `{"batch": ` + list + `}`, `{"batch": [], "batch": []}`}
	return forms[random.IntN(len(forms))]
}

// declareQueues declares one of each kind of queue that checks writes in its own way, and returns the queries that each takes.
func declareQueues(server *apptest.Server) map[string][]string {
	server.Declare("plain", ordersTable)
	server.Declare("direct", apptest.With(ordersTable, `"mode": "direct"`))
	server.Declare("lenient", apptest.With(ordersTable, `"on_invalid": "reject"`))
	server.Declare("wrapped", apptest.With(ordersTable, `"envelope": "batch"`))
	server.DeclareStream("shared", `{"id": "k"}`)
	server.Declare("counts", `{"stream": "shared", "key": [], "columns": [{"name": "n", "type": "int", "at_least": 0}]}`)
	server.Declare("prices", `{"stream": "shared", "where": {"k": "b"}, "key": [],
		"columns": [{"name": "price", "type": "decimal"}, {"name": "day", "type": "date", "required": true}]}`)
	spellings := []string{"", "&decimal=comma", "&decimal=point&date_order=dmy"}
	return map[string][]string{"plain": spellings, "direct": {""}, "lenient": spellings, "wrapped": {""}, "shared": spellings}
}

func TestInvalidListsExactlyWhatIsRefused(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	for name, queries := range declareQueues(server) {
		for seed, query := range queries {
			t.Run(name+query, func(t *testing.T) {
				post := func(body string) apptest.Reply {
					reply, err := server.Try(http.MethodPost, "/v1/streams/"+name+"/writes?errors=all"+query, body)
					require.NoError(t, err)
					return reply
				}
				generate := randomObject
				if name == "wrapped" {
					generate = randomEnvelope
				}
				random := rand.New(rand.NewPCG(uint64(seed), uint64(len(name))))
				for range 25 {
					objects := make([]string, 1+random.IntN(8))
					for i := range objects {
						objects[i] = generate(random)
					}
					checkAgreement(t, post, objects, random.IntN(2) == 0)
				}
			})
		}
	}
}

// checkAgreement checks that the listed objects are those that are refused alone, and that the rest are accepted together.
func checkAgreement(t *testing.T, post func(string) apptest.Reply, objects []string, asArray bool) {
	join := func(objects []string) string {
		if asArray || len(objects) == 0 {
			return "[" + strings.Join(objects, ",") + "]"
		}
		return strings.Join(objects, "\n")
	}
	var refused []int
	var rest []string
	for i, object := range objects {
		if post(object).Status >= http.StatusBadRequest {
			refused = append(refused, i)
		} else {
			rest = append(rest, object)
		}
	}
	require.Equal(t, refused, invalidIndexes(post(join(objects))), join(objects))
	require.Less(t, post(join(rest)).Status, http.StatusMultipleChoices, join(rest))

	// What follows a syntax error cannot be known.
	broken := join(slices.Concat(objects, []string{`{"k": oops}`, `7`}))
	require.Equal(t, append(refused, len(objects)), invalidIndexes(post(broken)), broken)
}

func TestInvalidList(t *testing.T) {
	orders := apptest.New(t, apptest.Embedded).Start().Declare("orders", ordersTable)
	post := func(status int, body string) apptest.Reply {
		return orders.Do(status, http.MethodPost, "/writes?errors=all", body)
	}
	const body = `[{"k": "a", "n": "1,200"}, [{"k": "a"}], {"k": "a", "price": "lots"}] {"k": "a", "n": "(1)"}`

	refusal := post(422, body)
	assert.Equal(t, []int{1, 2}, invalidIndexes(refusal))
	assert.Equal(t, "price", refusal.Get("invalid.1.column").Str)
	assert.Contains(t, refusal.Get("invalid.1.reason").Str, `"lots"`)
	refusal = post(422, `[{"k": "a", "n": "1,200"}, {"k": "a", "day": "3/4/2024"}, {}]`)
	assert.Contains(t, refusal.Get("invalid.0.reason").Str, "date_order=dmy")
	assert.Equal(t, refusal.Get("invalid.0.reason").Str, refusal.Get("reason").Str)
	assert.Equal(t, []int{1}, invalidIndexes(post(400, "\ufeff"+`{"k": "a"} {"k`)))
	assert.Equal(t, []int{0, 1}, invalidIndexes(post(422, "\xff\xfe{\x00}\x007\x00")), "in UTF-16")
	assert.Zero(t, orders.Get("/depth").Get("depth").Int())

	assert.False(t, orders.Do(422, http.MethodPost, "/writes", body).Get("invalid").Exists())
	assert.False(t, orders.Do(422, http.MethodPost, "/writes?errors=first", body).Get("invalid").Exists())
	assert.Equal(t, "invalid_parameter", orders.Do(422, http.MethodPost, "/writes?errors=some", `{"k": "a"}`).Get("code").Str)
	assert.Equal(t, "invalid_parameter", postCSV(orders, 422, "?errors=all", "k\na\n").Get("code").Str)
}

func TestInvalidListIsBounded(t *testing.T) {
	orders := apptest.New(t, apptest.Embedded).Start().Declare("orders", ordersTable)
	body := `{"k": "a", "` + strings.Repeat("𝄞", 1000) + `": 1}` + strings.Repeat(`{"k": "a"}{}`, 10_000)
	refusal := orders.Do(422, http.MethodPost, "/writes?errors=all", body)
	assert.EqualValues(t, 10_000, refusal.Get("invalid.#").Int())
	assert.EqualValues(t, 2*9_999, refusal.Get("invalid.9999.index").Int())
	assert.Less(t, len(refusal.Get("invalid.0").Raw), 700)
}

func TestInvalidListHasWhatIsTooLargeAlone(t *testing.T) {
	documents := apptest.New(t, apptest.Embedded).Start().Declare("documents",
		`{"key": [], "envelope": "batch", "columns": [{"name": "j", "type": "json"}]}`)
	megabytes := func(n int) string { return `{"j": [` + strings.Repeat("1e999,", n*1050) + `0]}` }
	envelope := `{"batch": [` + strings.Repeat(megabytes(15)+",", 9) + `{"j": 1}]}`
	refusal := documents.Do(422, http.MethodPost, "/writes?errors=all", megabytes(17)+megabytes(1)+envelope)
	assert.Equal(t, []int{0, 2}, invalidIndexes(refusal))
}

func TestRecordsAsPlainText(t *testing.T) {
	orders := apptest.New(t, apptest.Embedded).Start().Declare("orders", ordersTable)
	orders.Write(`{"k": "a"}`)
	lines, text := orders.Get("/records"), orders.Do(200, http.MethodGet, "/records", "", "Accept", "text/plain")
	assert.Equal(t, "application/x-ndjson", lines.Header.Get("Content-Type"))
	assert.Equal(t, "text/plain; charset=utf-8", text.Header.Get("Content-Type"))
	assert.Equal(t, lines.Body, text.Body)
}
