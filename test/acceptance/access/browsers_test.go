package access_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
)

const (
	shop, otherSite  = "https://shop.example", "https://other.example"
	allowOrigin      = "Access-Control-Allow-Origin"
	allowCredentials = "Access-Control-Allow-Credentials"
)

func listing(origins ...string) func(*apptest.Options) {
	return func(o *apptest.Options) { o.API.CORSOrigins = origins }
}

func preflight(table apptest.Table, origin, method, path string) http.Header {
	return table.Do(200, http.MethodOptions, path, "", "Origin", origin, "Access-Control-Request-Method", method,
		"Access-Control-Request-Headers", "authorization,content-encoding,content-type,idempotency-key").Header
}

func TestCORSIsOffByDefault(t *testing.T) {
	table := guarded(t).Table("a")
	assert.Empty(t, table.Do(405, http.MethodOptions, "/writes", "", "Origin", shop, "Access-Control-Request-Method", post).Header[allowOrigin])
	assert.Empty(t, table.Do(202, post, "/writes", oneWrite, "Origin", shop).Header[allowOrigin])
}

func TestAListedOriginReadsAnswersAndErrors(t *testing.T) {
	admin, anonymous := withTokens(t, listing(shop, "https://*.shops.example"))
	for origin, want := range map[string]string{
		shop: shop, "https://a.shops.example": "https://a.shops.example",
		otherSite: "", "null": "", "http://shop.example": "", shop + ".example": "", "https://myshops.example": "",
	} {
		assert.Equal(t, want, preflight(anonymous, origin, post, "/writes").Get(allowOrigin))
		assert.Equal(t, want, admin.Do(200, get, "/rows", "", "Origin", origin).Header.Get(allowOrigin))
	}
	for _, reply := range []apptest.Reply{
		admin.Do(422, post, "/writes", `{"n": "many"}`, "Origin", shop),
		admin.Do(404, get, "/nothing", "", "Origin", shop),
		anonymous.Do(401, post, "/writes", oneWrite, "Origin", shop),
	} {
		assert.Equal(t, shop, reply.Header.Get(allowOrigin))
		assert.Equal(t, "Retry-After", reply.Header.Get("Access-Control-Expose-Headers"))
		assert.Contains(t, reply.Header.Values("Vary"), "Origin")
	}
}

func TestCredentialsAreAllowedOnlyWhereTheyCountForNothing(t *testing.T) {
	_, anonymous := withTokens(t, listing("*"))
	beacon := preflight(anonymous, shop, post, "/writes"+inURL("write"))
	assert.Equal(t, []string{shop, "true"}, []string{beacon.Get(allowOrigin), beacon.Get(allowCredentials)})

	for _, path := range []string{"/writes", "/update" + inURL("write"), "/v1/batch" + inURL("write")} {
		header := preflight(anonymous, shop, post, path)
		assert.Equal(t, []string{"*", ""}, []string{header.Get(allowOrigin), header.Get(allowCredentials)}, path)
	}
	assert.Empty(t, preflight(anonymous.Server.Table("writes"), shop, del, inURL("write")).Get(allowCredentials))
}

func TestWithoutTokensAListedOriginOnlyWrites(t *testing.T) {
	table := apptest.New(t, apptest.Embedded).Start(listing(shop)).Declare("t", apptest.Counter)
	assert.Equal(t, "true", preflight(table, shop, post, "/writes").Get(allowCredentials))
	table.Do(202, post, "/writes", oneWrite, "Origin", shop, "Sec-Fetch-Site", "cross-site")

	table.Do(403, post, "/writes", oneWrite, "Origin", otherSite)
	table.Do(403, post, "/writes", oneWrite, "Origin", "null")
	table.Do(403, post, "/writes", oneWrite, "Sec-Fetch-Site", "cross-site")
	table.Do(403, post, "/writes", oneWrite, "Origin", shop, "Host", "shop.example")
	table.Do(403, post, "/writes?wait=true", oneWrite, "Origin", shop)
	for path, method := range map[string]string{"": del, "/rows": get, "/update": post, "/pause": post} {
		assert.Contains(t, table.Do(403, method, path, "", "Origin", shop).Body, "can only write")
	}
	assert.EqualValues(t, 1, table.Get("/depth").Get("depth").Int())
}
