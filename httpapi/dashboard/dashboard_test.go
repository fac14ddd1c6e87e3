package dashboard_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"mergeq/httpapi/access"
	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

func start(t *testing.T, changes ...func(*apptest.Options)) *apptest.Server {
	return apptest.New(t, apptest.Embedded).Start(changes...)
}

func TestFiles(t *testing.T) {
	server := start(t)
	page := server.Do(http.StatusOK, http.MethodGet, "/", "")
	require.Contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'")
	require.NotContains(t, page.Header.Get("Content-Security-Policy"), "unsafe")
	server.Do(http.StatusNotModified, http.MethodGet, "/", "", "If-None-Match", page.Header.Get("ETag"))
	for _, path := range []string{"/static/missing.js", "/static/..%2Fdashboard.go", "/static/."} {
		server.Do(http.StatusNotFound, http.MethodGet, path, "")
	}
}

func TestEmptyStateShowsCommandsThatWork(t *testing.T) {
	b := open(t, start(t).URL)
	b.See("main", "No tables yet")
	commands := b.Eval(`[...document.querySelectorAll("pre")].map((e) => e.textContent).join("\n")`)
	output, err := exec.CommandContext(t.Context(), "sh", "-ec", commands).CombinedOutput()
	require.NoError(t, err, "%s", output)
	b.See("tbody", "page_stats", "ok")
	b.See(".figure", "1 queued")
}

func TestTokens(t *testing.T) {
	admin, limited := strings.Repeat("a", 32), strings.Repeat("l", 32)
	tokens, err := access.Parse(admin + " admin\n" + limited + " monitor mine")
	require.NoError(t, err)
	server := start(t, func(o *apptest.Options) { o.API.Tokens = tokens })
	server.Token = admin
	server.Declare("mine", apptest.Counter)
	server.Declare("theirs", apptest.Counter)

	b := open(t, server.URL)
	b.Enter("[type=password]", "wrong"+kb.Enter)
	b.See("main", "does not know that token")
	b.Enter("[type=password]", limited+kb.Enter)
	b.See("tbody", "mine")
	b.Expect(`document.querySelectorAll("tbody tr").length`, "1")
	b.Expect(`[localStorage.length, document.cookie, location.search]`, "0,,")
	b.Do(chromedp.Reload())
	b.See("tbody", "mine")
	b.click("Sign out")
	b.See("main", "Sign in")
	b.Expect("sessionStorage.length", "0")
}

func TestThousandTables(t *testing.T) {
	testenv.Slow(t)
	server := start(t)
	for i := range 1000 {
		server.Declare(fmt.Sprintf("t%03d", i), apptest.Counter)
	}
	server.Table("t777").Do(http.StatusOK, http.MethodPost, "/pause", "")
	server.Table("t888").Write(`{"k": "a"}`)
	b := open(t, server.URL)
	b.See("main", "999 ok · 1 paused", "1–50 of 1,000")
	b.See("tbody tr", "t777")
	b.click("Next")
	b.See("tbody tr", "t049")
	b.click("Depth")
	b.See("tbody tr", "t888")
	b.Enter("[type=search]", "t99")
	b.Expect(`document.querySelectorAll("tbody tr").length`, "10")
}

func TestSaysWhenTheServerIsGone(t *testing.T) {
	server := start(t)
	b := open(t, server.URL)
	b.See("header", "Live")
	server.Stop()
	b.See("header", "Not live")
}

// Two servers answer in turn, as behind a load balancer, and then one restarts.
func TestChartsAddUpSeveralServers(t *testing.T) {
	var looks []string
	for second, look := range []struct {
		server       string
		merged, rows int
	}{{"a", 9000, 900}, {"b", 50, 50}, {"a", 9100, 910}, {"b", 350, 80}, {"a, restarted", 7, 7}} {
		looks = append(looks, fmt.Sprintf(`live.record(%d, [{table: "t", depth: null, partitions: [{high: %d}, {high: 5}]}],
			{server: %s, tables: [{table: "t", accepted: 0, merged: %d, rows: %d}]});`,
			1000+second, 500+20*second, strconv.Quote(look.server), look.merged, look.rows))
	}
	figures := open(t, start(t).URL).Eval(`import("./static/live.js").then(({Live}) => {
		const live = new Live(), {total} = live;` + strings.Join(looks, "") + `
		return JSON.stringify([total.rate("records"), total.rate("merged"), total.saved(), total.depths().at(-1).value]);
	})`)
	require.JSONEq(t, `[20, 100, 0.9, null]`, figures)
}
