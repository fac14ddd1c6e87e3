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

const (
	markup = `<img src=x onerror=alert(1)></td><b>`
	maxInt = "9223372036854775807"
)

func start(t *testing.T, changes ...func(*apptest.Options)) *apptest.Server {
	return apptest.New(t, apptest.Embedded).Start(changes...)
}

// withReject declares a table that has a row, a reject and a queued record, each with markup and a 64-bit integer.
func withReject(server *apptest.Server, name string) apptest.Table {
	table := server.Declare(name, fmt.Sprintf(`{"key": ["k"], "columns": [
		{"name": "k", "type": "text"}, {"name": "n", "type": "int", "merge": "sum"}, {"name": %q, "type": "json"}]}`, markup))
	write := fmt.Sprintf(`{"k": %q, "n": %s, %[1]q: {"deep": [9007199254740993]}}`, markup, maxInt)
	table.Write(write + write)
	table.Update()
	table.Write(write)
	return table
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

func TestUpdateAndPause(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		table, b := server.Declare("hits", apptest.Counter), open(t, server.URL)
		b.click("hits")
		table.Write(strings.Repeat(`{"k": "a", "n": 1}`, 4))
		b.click("Pause")
		b.See(".heading", "paused", "Resume")
		b.click("Update")
		b.See("main", "Nothing was applied")
		b.click("Resume")
		b.See("main", "Resumed")
		b.click("Update")
		b.See("main", "Applied 4 writes into 1 row", "75.0%", "Everything is applied")
		require.JSONEq(t, `[{"k": "a", "n": 4, "a": null}]`, table.Rows())
		b.click("history")
		b.See("tbody", "4 writes into 1 row", "resume", "pause")
	})
}

func TestDataStaysTextAndNumbersStayExact(t *testing.T) {
	server := start(t)
	withReject(server, "t").Do(http.StatusOK, http.MethodPost, "/seek", fmt.Sprintf(`{"to": "stored", "note": %q}`, markup))
	b := open(t, server.URL+"/#/tables/t")
	for tab, texts := range map[string][]string{
		"history":    {markup},
		"definition": {markup},
		"records":    {markup, maxInt, "9007199254740993"},
		"rows":       {markup, maxInt, "9007199254740993"},
		"rejects":    {markup, maxInt, "9007199254740993"},
	} {
		b.click(tab)
		b.See("[aria-current]", strings.ToUpper(tab[:1])+tab[1:])
		b.See(".tabs + div", texts...)
		b.Expect(`document.querySelectorAll("main img, main b").length`, "0")
	}
}

func TestEditAndRetry(t *testing.T) {
	server := start(t)
	table, b := withReject(server, "t"), open(t, server.URL+"/#/tables/t/rejects")
	b.click("Edit and retry…")
	b.click("Retry")
	b.See("dialog", "rejected again")
	b.Eval(`(e => e.value = e.value.replace('"n": ', '"n": -'))(document.querySelector("textarea"))`)
	b.click("Retry")
	b.See("main", "Applied 1 write into 1 row", "No rejects")
	require.Contains(t, table.Rows(), `"n":0,`)
	require.Contains(t, table.Rows(), "9007199254740993")

	table.Write(fmt.Sprintf(`{"k": %q, "n": 1}`, markup))
	b.click("Update")
	b.See("main", "1 rejected")
	b.click("Discard…")
	b.click("Discard")
	b.See("main", "Discarded reject 2", "No rejects")
	require.Empty(t, table.Get("/rejects").Get("rejects").Array())
}

func TestRowsArePagedAndFound(t *testing.T) {
	server := start(t)
	table := server.Declare("t", apptest.Counter)
	for i := range 60 {
		table.Write(fmt.Sprintf(`{"k": "key&%02d", "n": 1}`, i))
	}
	table.Update()
	table.Write(`{"k": "key&07", "n": 4241}`)
	b := open(t, server.URL+"/#/tables/t/rows")
	b.See("tbody", "key&49")
	b.click("Next")
	b.See("tbody tr", "key&50")
	b.Do(chromedp.Click(chromedp.CSS("[type=checkbox]")))
	b.Enter("[type=search]", "key&07"+kb.Enter)
	b.See("tbody tr", "key&07", "4242")
}

func TestSeekByKeyboardAsksBeforeForcing(t *testing.T) {
	server := start(t)
	table, b := withReject(server, "t"), open(t, server.URL)
	offset := func() int64 { return table.Get("/depth").Get("partitions.0.offset").Int() }
	b.See("tbody", "ok")
	b.tabTo("t")
	b.Press(kb.Enter)
	b.See("main", "Seek…")
	b.tabTo("Seek…")
	b.Press(kb.Enter + "latest" + kb.Enter)
	b.See("dialog", "Skip 1 record")
	b.Press(kb.Enter)
	b.See("dialog", "Force seek")

	// Consent to that seek does not carry over to another.
	b.Press(" ")
	b.Enter("dialog input", "earliest"+kb.Enter)
	b.See("dialog", "Apply 1 record again", "Count them twice in: n")
	require.EqualValues(t, 1, offset())
	b.Press(" " + kb.Enter)
	b.See("main", "1 record to be applied again")
	require.EqualValues(t, 0, offset())
	b.Expect("document.activeElement.textContent", "Seek…")
}

func TestGapIsShownAndPassed(t *testing.T) {
	in := apptest.New(t, apptest.Embedded)
	server := in.Start()
	server.Declare("t", apptest.Counter).Write(`{"k": "a"}`)
	require.NoError(t, in.Queue.Trim(t.Context(), in.Namespace+".t", 0, 1))
	b := open(t, server.URL+"/#/tables/t")
	b.See("main", "removed before they were applied", "Unknown for 1 table", "– queued")
	b.click("Seek…")
	b.Press("earliest" + kb.Enter)
	b.See("dialog", "Pass a gap", "Skip 1 record")
	b.Press(" " + kb.Enter)
	b.See("main", "1 record skipped", "Everything is applied")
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
	b.click("mine")
	b.click("Update")
	b.See("main", `needs a token with one of the scopes ["update"]`)
	b.click("Sign out")
	b.See("main", "Sign in")
	b.Expect("sessionStorage.length", "0")
}

func TestPhoneNeverScrollsSideways(t *testing.T) {
	server, name := start(t), strings.Repeat("w", 63)
	withReject(server, name)
	b := open(t, server.URL)
	b.Do(chromedp.EmulateViewport(360, 740))
	b.See("tbody", name)
	b.Expect("document.documentElement.scrollWidth <= innerWidth", "true")
	b.click(name)
	for _, tab := range []string{"partitions", "history", "records", "rows", "rejects", "definition"} {
		b.click(tab)
		b.See("[aria-current]", tab[1:])
		b.Expect(`document.querySelector(".tabs + div :is(td, pre)") && document.documentElement.scrollWidth <= innerWidth`, "true")
	}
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

func TestAStreamShowsEachOfItsTables(t *testing.T) {
	server := start(t)
	stream := server.DeclareStream("calls", `{"id": "id"}`)
	for _, field := range []string{"customer", "model"} {
		server.Declare("by_"+field, fmt.Sprintf(`{"stream": "calls", "key": ["k"], "columns": [
			{"name": "k", "type": "text", "from": %q}, {"name": "n", "type": "int", "merge": "count"}]}`, field))
	}
	stream.Write(`{"id": 1, "customer": "acme", "model": "small"}`)
	b := open(t, server.URL)
	b.click("calls")
	b.See("main", "A stream that feeds by_customer, by_model.")
	b.click("Update")
	b.See("main", "Applied 1 write into 2 rows")
	b.click("rows")
	b.See("tbody", "acme")
	b.Eval(`(e => { e.value = "by_model"; e.dispatchEvent(new Event("change")) })(document.querySelector(".tools select"))`)
	b.See("tbody", "small")
	b.click("definition")
	b.See(".tabs + div", `"id": "id"`, `"name": "by_model"`)
}
