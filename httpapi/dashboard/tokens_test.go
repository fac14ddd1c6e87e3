package dashboard_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/httpapi/access"
	"mergeq/test/apptest"
)

// guestSecret is the token to which startForGuest gives some rights.
var guestSecret = strings.Repeat("g", 32)

// startForGuest starts a server that has the tables mine and theirs. The rights are as in a tokens file.
func startForGuest(t *testing.T, rights string) *apptest.Server {
	admin := strings.Repeat("a", 32)
	tokens, err := access.Parse(admin + " admin\n" + guestSecret + " " + rights)
	require.NoError(t, err)
	server := start(t, func(o *apptest.Options) { o.API.Tokens = tokens })
	server.Token = admin
	server.Declare("mine", apptest.Counter)
	server.Declare("theirs", apptest.Counter)
	return server
}

func (b browser) enterToken(secret string) {
	b.t.Helper()
	b.Enter("[type=password]", secret+kb.Enter)
}

func TestSignInAndOut(t *testing.T) {
	b := open(t, startForGuest(t, "monitor mine").URL)
	b.enterToken("wrong")
	b.See("main", "does not know that token")
	b.enterToken(guestSecret)
	b.See("header", "Token: monitor · mine")
	b.Expect(`[...document.querySelectorAll("tbody a")].map((a) => a.textContent)`, "mine")
	b.Expect(guideIsHidden, "true")
	b.Expect(`[localStorage.length, document.cookie, location.search]`, "0,,")
	b.Do(chromedp.Reload())
	b.Eval(`location.hash = "#/tables/theirs"`)
	b.See("main", "This token is only for mine, and not for theirs")
	b.click("Sign out")
	b.See("main", "Sign in")
	require.NotContains(t, b.Eval("JSON.stringify(sessionStorage)"), guestSecret)
}

func TestTokenIsNotSentToAnotherPrefixOfTheProxy(t *testing.T) {
	proxy := intercept(t, startForGuest(t, "monitor"), "", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasPrefix(r.URL.Path, "/test/") {
			assert.Empty(t, r.Header.Get("Authorization"), r.URL.Path)
			http.StripPrefix("/test", forward).ServeHTTP(w, r)
			return
		}
		http.StripPrefix("/live", forward).ServeHTTP(w, r)
	})
	b := open(t, proxy+"/live/")
	b.enterToken(guestSecret)
	b.See("tbody", "mine")
	b.Do(chromedp.Navigate(proxy + "/test/"))
	b.See("main", "Sign in")
	b.Do(chromedp.Navigate(proxy + "/live/"))
	b.See("tbody", "mine")
}

func TestTokenForOtherTables(t *testing.T) {
	b := open(t, startForGuest(t, "read,update later").URL)
	b.enterToken(guestSecret)
	b.See("main", "No tables for this token", "only for later", "needs a token with the admin scope")
	b.Expect(`document.querySelectorAll("pre").length`, "0")
}

func TestWriteOnlyTokenIsShownHowToWrite(t *testing.T) {
	server := startForGuest(t, "write mine")
	b := open(t, server.URL)
	b.enterToken(guestSecret)
	b.See("main", "This token can only write", "Write to mine")
	b.runShown("$MERGEQ_TOKEN", "MERGEQ_TOKEN="+guestSecret)
	require.EqualValues(t, 1, server.Table("mine").Get("/depth").Get("depth").Int())
	for _, language := range []string{"Python", "TypeScript", "Go", "curl"} {
		b.click(language)
		b.See("[aria-pressed=true]", language)
		b.See("pre", "MERGEQ_TOKEN")
		require.NotContains(t, b.Eval("document.body.textContent"), guestSecret)
	}
}

func TestATokenThatRunsOutOfItsRateIsLeftAlone(t *testing.T) {
	b := open(t, startForGuest(t, "monitor rate=3/h").URL)
	b.enterToken(guestSecret)
	b.See("header", "Not live", "limited to 3/h")
	b.See("tbody", "mine")
	b.Expect(`parseFloat(document.querySelector("#age").textContent.match(/[\d.]+/)) > 3`, "true")
	b.Expect(`performance.getEntriesByType("resource").filter((e) => e.name.endsWith("/depth") && e.responseStatus === 429).length`, "1")
}
