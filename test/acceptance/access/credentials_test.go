package access_test

import (
	"bytes"
	"encoding/base64"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/httpapi/access"
	"mergeq/test/apptest"
)

const oneWrite = `{"k": "a", "n": 1}`

func someTokens(t *testing.T) access.Tokens {
	t.Helper()
	lines := ""
	for name, rights := range map[string]string{
		"admin": "admin", "write": "write", "both": "write,read", "elsewhere": "write other",
		"public": "write public=true", "slow": "write rate=4/h",
	} {
		lines += secret(name) + " " + rights + "\n"
	}
	tokens, err := access.Parse(lines)
	require.NoError(t, err)
	return tokens
}

// withTokens starts a server with someTokens, and returns a table as an admin calls it, and as one who sends no token does.
func withTokens(t *testing.T, options ...func(*apptest.Options)) (admin, anonymous apptest.Table) {
	t.Helper()
	server := apptest.New(t, apptest.Embedded).Start(append(options, func(o *apptest.Options) { o.API.Tokens = someTokens(t) })...)
	anonymous = new(*server).Table("t")
	server.Token = secret("admin")
	return server.Declare("t", apptest.Counter), anonymous
}

func inURL(name string) string { return "?token=" + secret(name) }

func bearer(name string) []string { return []string{"Authorization", "Bearer " + secret(name)} }

func basic(user, password string, headers ...string) []string {
	return append(headers, "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
}

func TestBasicAuthentication(t *testing.T) {
	_, table := withTokens(t)
	token := secret("write")
	for _, pair := range [][2]string{{token, ""}, {token, "x"}, {"", token}, {"ann", token}, {token, token}} {
		table.Do(202, post, "/writes", oneWrite, basic(pair[0], pair[1])...)
		table.Do(403, get, "/rows", "", basic(pair[0], pair[1])...)
	}
	for _, pair := range [][2]string{{"", ""}, {"ann", token + "x"}, {token, secret("admin")}} {
		reply := table.Do(401, post, "/writes", oneWrite, basic(pair[0], pair[1])...)
		assert.Equal(t, []string{"Bearer"}, reply.Header.Values("WWW-Authenticate"))
		assert.NotContains(t, reply.Body, "---")
	}
	table.Do(401, post, "/writes", oneWrite, "Authorization", "Basic "+token)
}

func TestRememberedBasicCredentialsServeNoOtherSite(t *testing.T) {
	admin, table := withTokens(t, listing(shop))
	for _, mark := range [][]string{
		{"Origin", otherSite}, {"Origin", shop}, {"Origin", "null"}, {"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"},
	} {
		table.Do(403, post, "/writes", oneWrite, basic("ann", secret("admin"), mark...)...)
		table.Do(403, post, "/pause", "", basic("ann", secret("admin"), mark...)...)
	}
	table.Do(202, post, "/writes", oneWrite, basic("ann", secret("admin"), "Origin", table.Server.URL, "Sec-Fetch-Site", "same-origin")...)
	assert.EqualValues(t, 1, admin.Get("/depth").Get("depth").Int())
}

func TestATokenInTheURL(t *testing.T) {
	var logged bytes.Buffer
	admin, table := withTokens(t, func(o *apptest.Options) {
		o.API.Log = slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug}))
	})
	for _, c := range []struct {
		status       int
		method, path string
		headers      []string
		mentions     string
	}{
		{202, post, "/writes" + inURL("write"), []string{"Origin", otherSite}, ""},
		{202, post, "/writes" + inURL("write"), []string{"Authorization", "Bearer the-webhook's-own"}, ""},
		{202, post, "/writes" + inURL("write"), basic("ann", secret("admin"), "Origin", otherSite), ""},
		{401, post, "/writes" + inURL("unknown"), bearer("admin"), ""},
		{401, post, "/writes?token=", nil, ""},
		{403, post, "/writes" + inURL("admin"), nil, "only the scope write"},
		{403, post, "/writes" + inURL("both"), nil, "only the scope write"},
		{403, post, "/writes" + inURL("elsewhere"), nil, "other tables"},
		{403, post, "/writes" + inURL("write") + "&wait=true", bearer("admin"), "runs an update"},
		{422, post, "/writes" + inURL("write") + "&token=" + secret("write"), nil, "twice"},
		{400, post, "/writes" + inURL("write") + "&%zz", nil, ""},
		{401, get, inURL("write"), nil, "only …/writes"},
		{401, post, "/v1/batch" + inURL("write"), nil, "only …/writes"},
		{422, get, "/rows" + inURL("admin"), bearer("admin"), "no parameter"},
		{422, get, "/rows?token%3D" + secret("admin"), bearer("admin"), "no parameter"},
		{404, post, "/writes&token=" + secret("write"), nil, "no route"},
		{405, get, "/writes" + inURL("write"), nil, ""},
	} {
		reply := table.Do(c.status, c.method, c.path, oneWrite, c.headers...)
		assert.Contains(t, reply.Body, c.mentions)
		assert.NotContains(t, reply.Body, "---", c.path)
	}
	table.Do(422, post, "/writes"+inURL("write"), `{"n": "many"}`)
	table.Do(202, post, "/writes"+inURL("write"), `{"k": "from /page`+inURL("write")+`"}`)

	assert.EqualValues(t, 4, admin.Get("/depth").Get("depth").Int())
	assert.NotContains(t, admin.Get("/records").Body, "---")
	assert.NotContains(t, admin.Server.Do(200, get, "/metrics", "").Body, "---")
	admin.Server.Stop()
	assert.Contains(t, logged.String(), "write refused")
	assert.NotContains(t, logged.String(), "---")
}

func TestAPublicTokenLearnsNothingHoweverItIsSent(t *testing.T) {
	admin, table := withTokens(t)
	table.Do(403, get, "", "", bearer("public")...)
	table.Server.Do(403, get, "/v1/tables", "", bearer("public")...)
	table.Do(403, post, "/writes?wait=true", oneWrite, bearer("public")...)
	assert.JSONEq(t, `{"accepted": 1, "offsets": []}`, table.Do(202, post, "/writes", oneWrite, bearer("public")...).Body)

	admin.Server.Declare("direct", apptest.With(apptest.Counter, `"mode": "direct"`))
	direct := table.Server.Table("direct")
	const overflow = `{"k": "a", "n": 9223372036854775807}`
	direct.Do(200, post, "/writes", oneWrite, bearer("write")...)
	assert.Len(t, direct.Do(200, post, "/writes", overflow, bearer("write")...).Get("rejects").Array(), 1)
	const bare = `{"accepted": 1, "offsets": [], "rejected": 1}`
	assert.JSONEq(t, bare, direct.Do(200, post, "/writes", overflow, bearer("public")...).Body)
	assert.JSONEq(t, bare, direct.Do(200, post, "/writes"+inURL("write"), overflow).Body)
}

func TestATokenInTheBodyIsMaskedUnlessItIsAPrivateBearer(t *testing.T) {
	admin, table := withTokens(t)
	write := func(name string) string { return `{"k": "` + secret(name) + `"}` }
	table.Do(202, post, "/writes", write("public"), bearer("public")...)
	table.Do(202, post, "/writes", write("write"), basic("hook", secret("write"))...)
	table.Do(200, post, "/v1/batch", `{"batch": [`+write("write")+`]}`, bearer("write")...)
	assert.NotContains(t, admin.Get("/records").Body, "---")

	table.Do(202, post, "/writes", write("write"), bearer("write")...)
	assert.Contains(t, admin.Get("/records").Body, secret("write"))
}
