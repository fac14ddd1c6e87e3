package httpapi_test

import (
	"maps"
	"mime"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/httpapi"
	"mergeq/merger"
	"mergeq/service/fault"
	"mergeq/test/apptest"
)

func TestOpenAPIListsTheRoutes(t *testing.T) {
	spec, listed := fetchSpec(t, apptest.New(t, apptest.Embedded).Start()), map[string]httpapi.Operation{}
	for path, item := range spec.at("/paths").Map() {
		for method, operation := range item.Map() {
			if method != "parameters" {
				listed[strings.ToUpper(method)+" "+path] = spec.summarize(operation)
			}
		}
	}
	require.Equal(t, httpapi.Operations(), listed)
}

// A stream's operations are YAML merges of a table's, whose overridden keys must not come out twice.
func TestOpenAPINamesEachOperationOnce(t *testing.T) {
	spec, seen := fetchSpec(t, apptest.New(t, apptest.Embedded).Start()), map[string]bool{}
	require.True(t, jsontext.Value(spec.document.Raw).IsValid())
	for _, id := range spec.document.Get("paths.@dig:operationId").Array() {
		require.False(t, seen[id.Str], id.Str)
		seen[id.Str] = true
	}
	require.Len(t, seen, len(httpapi.Operations()))
}

func TestOpenAPIListsTheErrorCodes(t *testing.T) {
	spec, listed := fetchSpec(t, apptest.New(t, apptest.Embedded).Start()), map[fault.Code]int{}
	for _, code := range spec.at("/components/schemas/ErrorCode/enum").Array() {
		_, rest, _ := strings.Cut(spec.at("/components/schemas/ErrorCode/description").Str, "`"+code.Str+"` (")
		status, _, _ := strings.Cut(rest, ")")
		listed[fault.Code(code.Str)], _ = strconv.Atoi(status)
	}
	require.Equal(t, httpapi.Statuses, listed)
}

func TestOpenAPIListsTheMergeRules(t *testing.T) {
	var rules, listed []string
	for _, rule := range merger.Rules.All {
		rules = append(rules, string(rule.Name))
	}
	spec := fetchSpec(t, apptest.New(t, apptest.Embedded).Start())
	for _, name := range spec.at("/components/schemas/Column/properties/merge/enum").Array() {
		listed = append(listed, name.Str)
	}
	require.ElementsMatch(t, rules, listed)
}

func TestOpenAPIListsTheKindsOfEvent(t *testing.T) {
	spec := fetchSpec(t, apptest.New(t, apptest.Embedded).Start())
	require.ElementsMatch(t, httpapi.EventKinds, spec.at("/components/schemas/EventKind/enum").Value())
}

func TestOpenAPIExamplesFitTheirSchemas(t *testing.T) {
	spec, examples := fetchSpec(t, apptest.New(t, apptest.Embedded).Start()), 0
	var visit func(pointer string, node gjson.Result)
	visit = func(pointer string, node gjson.Result) {
		if example := node.Get("example"); example.Exists() {
			spec.validate(pointer+"/schema", example.Raw)
			examples++
		}
		for name, child := range node.Map() {
			visit(pointer+"/"+escapePointer(name), child)
		}
	}
	visit("", spec.document)
	require.NotZero(t, examples)
}

func TestAllowListsTheMethodsOfOpenAPI(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	for path, item := range fetchSpec(t, server).at("/paths").Map() {
		var listed []string
		for method := range item.Map() {
			if method != "parameters" {
				listed = append(listed, strings.ToUpper(method))
			}
			if method == "get" {
				listed = append(listed, http.MethodHead)
			}
		}
		reply := server.Do(http.StatusMethodNotAllowed, http.MethodPatch, strings.NewReplacer("{id}", "1", "{", "", "}", "").Replace(path), "")
		require.ElementsMatch(t, listed, reply.Header.Values("Allow"), path)
	}
}

func TestReferenceListsTheRoutesAndErrorCodes(t *testing.T) {
	page, err := os.ReadFile("../docs/reference/api.md")
	require.NoError(t, err)
	for route := range httpapi.Operations() {
		short := strings.NewReplacer("/v1/tables/{table}/", "…/", "/v1/streams/{name}/", "…/").Replace(route)
		if !strings.Contains(string(page), "`"+route+"`") {
			require.Contains(t, string(page), "`"+short+"`")
		}
	}
	for code, status := range httpapi.Statuses {
		require.Contains(t, string(page), "| "+strconv.Itoa(status)+" | `"+string(code)+"` |")
	}
}

const fullDefinition = `{"key": ["k"], "partitions": 2, "ops": ["merge", "set"], "version": "at",
	"auto_update": {"at_depth": 1000, "max_records": 5, "time_zone": "UTC", "windows": [{"from": "00:00", "to": "08:00", "partitions": [0]}]},
	"columns": [{"name": "k", "type": "text"}, {"name": "at", "type": "timestamp", "epoch": "s"},
		{"name": "tags", "type": "json", "merge": "append", "limit": 3}]}`

type tourStep struct {
	status             int
	method, path, body string
}

// tour visits every route, in an order that leaves each something to show. A path that starts with ~ is under the table.
var tour = []tourStep{
	{200, "GET", "/healthz", ""},
	{200, "GET", "/readyz", ""},
	{200, "GET", "/", ""},
	{200, "GET", "/static/main.js", ""},
	{200, "GET", "/openapi.json", ""},
	{200, "GET", "/v1/token", ""},
	{200, "GET", "/v1/depth", ""},
	{201, "PUT", "/v1/tables/full", fullDefinition},
	{201, "PUT", "~", apptest.Counter},
	{200, "PUT", "~", apptest.Counter},
	{200, "GET", "~", ""},
	{200, "GET", "/v1/tables", ""},
	{200, "POST", "~/writes?wait=true", `[{"k": "a", "n": 9223372036854775807}, {"k": "a", "n": 1}]`},
	{202, "POST", "~/writes", `[{"k": "b", "n": 1}, {"k": "a", "n": 2}, {"k": "a", "n": 3}]`},
	{200, "POST", "~/writes?status=200", `[]`},
	{200, "POST", "~/v1/batch", `{"batch": []}`},
	{200, "GET", "~/arrays", ""},
	{200, "GET", "~/depth", ""},
	{200, "GET", "/v1/depth", ""},
	{200, "GET", "~/records?from=earliest", ""},
	{200, "GET", "~/merged", ""},
	{200, "GET", "~/offsets?at=-1h", ""},
	{409, "DELETE", "~", ""},
	{409, "POST", "~/seek", `{"to": "earliest"}`},
	{200, "POST", "~/seek", `{"to": "stored", "note": "nowhere"}`},
	{200, "POST", "~/pause", `{"partitions": [0]}`},
	{200, "POST", "~/resume", ""},
	{200, "POST", "~/update?dry_run=true", ""},
	{200, "POST", "/v1/update", ""},
	{200, "GET", "~/rows?limit=1", ""},
	{200, "GET", "~/rows?format=csv", ""},
	{200, "GET", "~/rows?format=ndjson", ""},
	{200, "GET", "~/rows?format=xlsx", ""},
	{200, "GET", "~/rejects?limit=1", ""},
	{200, "POST", "~/rejects/retry", ""},
	{422, "POST", "~/rejects/1/retry", ""},
	{200, "POST", "~/rejects/1/retry", `{"k": "a", "n": -1}`},
	{204, "DELETE", "~/rejects/2", ""},
	{200, "DELETE", "~/rejects?key=b&through=3", ""},
	{200, "DELETE", "~/rejects", ""},
	{200, "GET", "~/updates", ""},
	{200, "GET", "~/updates?limit=1", ""},
	{200, "POST", "~/trim", ""},
	{422, "GET", "~/merged?from=0", ""},
	{200, "GET", "/v1/activity", ""},
	{200, "GET", "/metrics", ""},
	{400, "POST", "~/writes", `{`},
	{422, "POST", "~/writes", `{"k": "a", "n": "many"}`},
	{422, "POST", "~/writes?errors=all", `[{"k": "a", "n": "many"}, 7]`},
	{422, "GET", "~/rows?limit=0", ""},
	{204, "DELETE", "~", ""},
	{404, "GET", "~", ""},
}

// streamTour visits a stream's own routes, and those whose answers show a fill. The others have a table's handlers and schemas.
var streamTour = []tourStep{
	{201, "PUT", "/v1/streams/s", `{"id": ["source", "id"], "envelope": "batch", "auto_update": {"every": "1h"}}`},
	{201, "PUT", "/v1/tables/fed", `{"stream": "s", "where": {"type": ["a", "b"]}, "start": "earliest", "key": ["day"], "columns": [
		{"name": "day", "type": "date", "from": "time", "bucket": "day", "time_zone": "Asia/Tokyo", "close_after": "1h"},
		{"name": "kind", "type": "text", "value": "x"},
		{"name": "n", "type": "int", "merge": "sum", "default": 1, "at_least": 0, "at_most": 9},
		{"name": "p", "type": "float", "merge": "quantile", "quantile": 0.5, "required": true}]}`},
	{200, "GET", "/v1/streams", ""},
	{200, "GET", "/v1/streams/s", ""},
	{200, "GET", "/v1/streams/s/depth", ""},
	{202, "POST", "/v1/streams/s/writes", `{"source": "a", "id": 1}`},
	{422, "POST", "/v1/streams/s/writes", `{"batch": [{}]}`},
	{409, "POST", "/v1/tables/fed/writes", `{}`},
	{200, "POST", "/v1/streams/s/update", ""},
	{201, "PUT", "/v1/tables/late", `{"stream": "s", "start": "earliest", "key": [], "columns": [
		{"name": "n", "type": "int", "required": true}]}`},
	{200, "GET", "/v1/streams/s/depth", ""},
	{200, "POST", "/v1/streams/s/update", ""},
	{200, "GET", "/v1/streams/s/updates", ""},
	{200, "GET", "/v1/streams/s/rejects", ""},
	{409, "DELETE", "/v1/streams/s", ""},
	{204, "DELETE", "/v1/tables/late", ""},
	{204, "DELETE", "/v1/tables/fed", ""},
	{204, "DELETE", "/v1/streams/s", ""},
}

func TestAnswersFitOpenAPI(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		spec, unvisited := fetchSpec(t, server), httpapi.Operations()
		for _, step := range slices.Concat(tour, streamTour) {
			path := strings.Replace(step.path, "~", "/v1/tables/counter", 1)
			reply, pattern := server.Do(step.status, step.method, path, step.body), spec.match(step.method, path)
			operation := "/paths/" + escapePointer(pattern) + "/" + strings.ToLower(step.method)
			if step.status < 400 && step.body != "" {
				spec.validate(spec.follow(operation+"/requestBody")+"/content/application~1json/schema", step.body)
			}
			spec.checkReply(operation, reply)
			delete(unvisited, step.method+" "+pattern)
			delete(unvisited, step.method+" "+strings.Replace(pattern, "/v1/tables/{table}/", "/v1/streams/{name}/", 1))
		}
		require.Empty(t, slices.Collect(maps.Keys(unvisited)), "the tour misses routes")
	})
}

// An apiSpec is the served document. Its methods take JSON pointers.
type apiSpec struct {
	t        *testing.T
	document gjson.Result
	compiler *jsonschema.Compiler
}

func fetchSpec(t *testing.T, server *apptest.Server) *apiSpec {
	text := server.Do(http.StatusOK, http.MethodGet, "/openapi.json", "").Body
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	require.NoError(t, err)
	forbidUnlistedFields(document)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	require.NoError(t, compiler.AddResource("openapi.json", document))
	return &apiSpec{t, gjson.Parse(text), compiler}
}

// forbidUnlistedFields makes the test stricter than clients should be, so that a new field must be documented.
// Counts is left open for the schemas that extend it.
func forbidUnlistedFields(node any) {
	object, _ := node.(map[string]any)
	if object["type"] == "object" && object["required"] != nil {
		object["unevaluatedProperties"] = false
	}
	for _, child := range object {
		forbidUnlistedFields(child)
	}
}

var (
	escapePointer   = strings.NewReplacer("/", "~1").Replace
	unescapePointer = strings.NewReplacer("~1", "/").Replace
)

func (s *apiSpec) at(pointer string) gjson.Result {
	node := s.document
	for name := range strings.SplitSeq(pointer[1:], "/") {
		node = node.Map()[unescapePointer(name)]
	}
	return node
}

func (s *apiSpec) follow(pointer string) string {
	if ref := s.at(pointer + "/$ref"); ref.Exists() {
		return ref.Str[1:]
	}
	return pointer
}

func (s *apiSpec) summarize(operation gjson.Result) (summary httpapi.Operation) {
	for _, parameter := range operation.Get("parameters").Array() {
		if ref := parameter.Get("$ref"); ref.Exists() {
			parameter = s.at(ref.Str[1:])
		}
		if parameter.Get("in").Str == "query" {
			summary.Parameters = append(summary.Parameters, parameter.Get("name").Str)
		}
	}
	slices.Sort(summary.Parameters)
	for _, scope := range operation.Get("security.#.token.0").Array() {
		summary.Scopes = append(summary.Scopes, scope.Str)
	}
	return summary
}

// match returns the document's path for a request.
func (s *apiSpec) match(method, target string) string {
	router := chi.NewRouter()
	for pattern := range s.at("/paths").Map() {
		router.Handle(pattern, http.NotFoundHandler())
	}
	path, _, _ := strings.Cut(target, "?")
	return router.Find(chi.NewRouteContext(), method, path)
}

func (s *apiSpec) checkReply(operation string, reply apptest.Reply) {
	status := "default"
	if reply.Status < 400 {
		status = strconv.Itoa(reply.Status)
	}
	response := s.follow(operation + "/responses/" + status)
	require.True(s.t, s.at(response).Exists(), "%s is not listed", response)
	if reply.Body == "" || s.at(response+"/content/*~1*").Exists() {
		return
	}
	mediaType, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type"))
	content := response + "/content/" + escapePointer(mediaType)
	require.True(s.t, s.at(content).Exists(), "%s is not listed", content)
	if !s.at(content + "/schema").Exists() {
		return
	}
	// An answer is one line, but for NDJSON, whose schema is that of each line.
	for line := range strings.Lines(reply.Body) {
		s.validate(content+"/schema", line)
	}
}

func (s *apiSpec) validate(pointer, text string) {
	schema, err := s.compiler.Compile("openapi.json#" + (&url.URL{Fragment: pointer}).EscapedFragment())
	require.NoError(s.t, err)
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	require.NoError(s.t, err)
	require.NoError(s.t, schema.Validate(value), text)
}
