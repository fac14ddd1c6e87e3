package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// openReference loads the reference through a proxy that serves mergeq under /mq. It also returns the OpenAPI document.
func openReference(t *testing.T, anchor string) (browser, gjson.Result) {
	server := start(t)
	target, err := url.Parse(server.URL)
	require.NoError(t, err)
	proxy := httptest.NewServer(http.StripPrefix("/mq", httputil.NewSingleHostReverseProxy(target)))
	t.Cleanup(proxy.Close)
	b := open(t, proxy.URL+"/mq/static/reference.html"+anchor)
	b.See("h1", "API reference")
	return b, gjson.Parse(server.Do(http.StatusOK, http.MethodGet, "/openapi.json", "").Body)
}

// fieldNames returns the names of the fields and parameters in the element with an id.
func (b browser) fieldNames(id string) []string {
	return strings.Fields(b.Eval(fmt.Sprintf(`[...document.getElementById(%q).querySelectorAll("dt > code")].map((e) => e.innerText).join(" ")`, id)))
}

func TestReferenceShowsTheWholeDocument(t *testing.T) {
	b, spec := openReference(t, "")
	for path, item := range spec.Get("paths").Map() {
		for method, operation := range item.Map() {
			if method == "parameters" {
				continue
			}
			id := operation.Get("operationId").Str
			b.See("#"+id, strings.ToUpper(method)+" "+path, operation.Get("summary").Str)
			shown := b.fieldNames(id)
			for _, parameter := range append(item.Get("parameters").Array(), operation.Get("parameters").Array()...) {
				if name, ok := strings.CutPrefix(parameter.Get("$ref").Str, "#/components/parameters/"); ok {
					parameter = spec.Get("components.parameters." + name)
				}
				require.Contains(t, shown, parameter.Get("name").Str, id)
			}
		}
	}
	for name, schema := range spec.Get("components.schemas").Map() {
		shown := b.fieldNames("schema-" + name)
		for _, properties := range schema.Get("@dig:properties").Array() {
			for field := range properties.Map() {
				require.Contains(t, shown, field, name)
			}
		}
	}

	const brokenLinks = `[...document.querySelectorAll("a[href^='#']")].map((a) => a.hash).filter((hash) => !document.querySelector(hash))`
	require.Empty(t, b.Eval(brokenLinks))
	require.NotRegexp(t, "`|\\]\\(|undefined", b.Eval(`document.querySelector("main").innerText`))
}

func TestReferenceLeadsToARoute(t *testing.T) {
	b, _ := openReference(t, "#write")
	const targetIsInView = `Math.abs(document.querySelector(location.hash).getBoundingClientRect().top - 64) < 2`
	b.Expect(targetIsInView, "true")
	b.See("#write pre", "/mq/v1/tables/page_stats/writes", `-d '{"page":"/pricing","views":1}'`)
	b.Eval(`document.querySelector("#write summary").click()`)
	b.See("#write details", "accepted", "array of Place")

	b.Enter("nav input", "POST streams/{name}/seek")
	b.Expect(`[...document.querySelectorAll("article:not([hidden])")].map((e) => e.id)`, "seekStream")
	// The link leads to a schema that the filter hides.
	b.Eval(`document.querySelector("#seekStream a[href='#schema-Position']").click()`)
	b.Expect(targetIsInView, "true")
}
