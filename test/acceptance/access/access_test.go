package access_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/httpapi/access"
	"mergeq/test/apptest"
)

const get, put, post, del = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete

func secret(name string) string { return name + strings.Repeat("-", 32) }

func guarded(t *testing.T) *apptest.Server {
	t.Helper()
	lines := secret("limited") + " admin a,new\n" + secret("public") + " write public=true\n"
	for _, scope := range []string{"admin", "write", "read", "update", "monitor"} {
		lines += secret(scope) + " " + scope + "\n"
	}
	tokens, err := access.Parse(lines)
	require.NoError(t, err)
	server := apptest.New(t, apptest.Embedded).Start(func(o *apptest.Options) { o.API.Tokens = tokens })
	server.Token = secret("admin")
	server.Declare("a", apptest.Counter)
	server.Declare("b", apptest.Counter)
	return server
}

func TestScopes(t *testing.T) {
	server := guarded(t)
	for route, allowed := range map[string]string{
		"GET /v1/tables": "read write update", "GET ~": "read write update", "POST ~/writes": "write",
		"POST ~/update": "update", "POST /v1/update": "update",
		"GET ~/depth": "monitor read update", "GET /v1/depth": "monitor read update",
		"GET ~/rows": "read", "GET ~/records": "read", "GET ~/merged": "read", "GET ~/offsets": "read", "GET ~/updates": "read", "GET ~/rejects": "read",
		"PUT ~": "", "DELETE ~": "", "POST ~/seek": "", "POST ~/pause": "", "POST ~/resume": "", "POST ~/trim": "",
		"POST ~/rejects/retry": "", "POST ~/rejects/1/retry": "", "DELETE ~/rejects": "", "DELETE ~/rejects/1": "",
	} {
		method, path, _ := strings.Cut(strings.Replace(route, "~", "/v1/tables/missing", 1), " ")
		for _, scope := range []string{"admin", "write", "read", "update", "monitor"} {
			server.Token = secret(scope)
			reply, err := server.Try(method, path, "")
			require.NoError(t, err)
			assert.Equal(t, scope == "admin" || slices.Contains(strings.Fields(allowed), scope), reply.Status != 403, "%s with %s", route, scope)
		}
		for _, server.Token = range []string{"", secret("admin")[1:], secret("admin") + "-"} {
			reply := server.Do(401, method, path, "")
			assert.Equal(t, "Bearer", reply.Header.Get("WWW-Authenticate"))
			assert.NotContains(t, reply.Body, "---")
		}
	}
	server.Token = ""
	server.Do(200, get, "/healthz", "")
	server.Do(200, get, "/readyz", "")
}

func TestATokenIsToldItsOwnRights(t *testing.T) {
	server := guarded(t)
	for _, scope := range []string{"admin", "write", "read", "update", "monitor"} {
		server.Token = secret(scope)
		assert.JSONEq(t, `{"scopes": ["`+scope+`"], "tables": null}`, server.Do(200, get, "/v1/token", "").Body)
	}
	server.Token = secret("limited")
	assert.JSONEq(t, `{"scopes": ["admin"], "tables": ["a", "new"]}`, server.Do(200, get, "/v1/token", "").Body)
	server.Token = secret("public")
	server.Do(403, get, "/v1/token", "")
	server.Token = ""
	server.Do(401, get, "/v1/token", "")

	open := apptest.New(t, apptest.Embedded).Start()
	assert.JSONEq(t, `{"scopes": ["admin"], "tables": null}`, open.Do(200, get, "/v1/token", "").Body)
}

func TestATokenLimitedToTables(t *testing.T) {
	server := guarded(t)
	server.Table("b").Write(`{"k":"x"}`)
	server.Token = secret("limited")
	server.Table("a").Write(`{"k":"x"}`)
	server.Table("b").Do(403, post, "/writes", `{"k":"x"}`)
	server.Table("b").Do(403, get, "/rows", "")
	assert.Equal(t, `["a"]`, server.Do(200, get, "/v1/tables", "").Get("tables.#.name").Raw)
	assert.Equal(t, `["a"]`, server.Do(200, get, "/v1/depth", "").Get("tables.#.table").Raw)
	assert.Equal(t, `["a"]`, server.Do(200, post, "/v1/update", "").Get("updates.#.table").Raw)

	for _, name := range []string{"a", "new"} {
		server.Table(name).Do(403, put, "", apptest.With(apptest.Counter, `"target": "b"`))
	}
	server.Declare("new", apptest.Counter)
}

func TestWithoutTokensOnlyLocalProgramsAndPagesAreServed(t *testing.T) {
	table := apptest.New(t, apptest.Embedded).Start().Declare("t", apptest.Counter)
	for _, c := range []struct {
		header, value string
		allowed       bool
	}{
		{"Host", "localhost:8080", true},
		{"Host", "[::1]:8080", true},
		{"Origin", table.Server.URL, true},
		{"Sec-Fetch-Site", "same-origin", true},
		{"Host", "rebound.example:8080", false},
		{"Host", "127.0.0.1.example", false},
		{"Origin", "https://site.example", false},
		{"Origin", "null", false},
		{"Sec-Fetch-Site", "cross-site", false},
		{"Sec-Fetch-Site", "same-site", false},
	} {
		write, read := 403, 403
		if c.allowed {
			write, read = 202, 200
		}
		table.Do(write, post, "/writes", `{"k":"a"}`, c.header, c.value)
		table.Do(read, get, "/rows", "", c.header, c.value)
	}
	assert.EqualValues(t, 4, table.Get("/depth").Get("depth").Int())
}
