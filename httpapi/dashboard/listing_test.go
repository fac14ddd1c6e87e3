package dashboard_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

func TestListingsStayCurrentWithoutDisturbingTheReader(t *testing.T) {
	server := start(t)
	table := withRejects(server, 1)
	b := open(t, server.URL+"/#/tables/t/rejects")
	b.See("tbody", "Discard…")
	b.tabTo("Discard…")
	b.Eval(`window.focused = document.activeElement`)
	table.Write(addOne)
	table.Update()
	b.expectTexts("td:first-child", "1", "2")
	b.Expect(`document.activeElement === focused`, "true")

	b.click("rows")
	b.See("td.number", maxInt)
	b.Eval(`getSelection().selectAllChildren(document.querySelector("td.number"))`)
	b.See("main", "Not refreshed while text is selected")
	table.Write(`{"k": "a", "n": -7} {"k": "newcomer"}`)
	table.Update()
	b.Eval(`getSelection().empty()`)
	b.See("tbody", "9223372036854775800", "newcomer")

	b.click("records")
	b.See("main", "No records")
	table.Write(`{"k": "latecomer"}`)
	b.See("tbody", "latecomer")
}

func TestAPageThatBecomesEmptyStepsBack(t *testing.T) {
	server := start(t)
	withRejects(server, 51)
	b := open(t, server.URL+"/#/tables/t/rejects")
	b.click("Next")
	b.expectTexts("td:first-child", "51")
	b.click("Discard…")
	b.click("Discard")
	b.See("main", "Discarded reject 51", "50 writes that")
	b.Expect(`[document.querySelectorAll("tbody tr").length, location.hash]`, "50,#/tables/t/rejects")
}

func TestRowsAreFoundByTheFirstPartOfTheirKey(t *testing.T) {
	server := start(t)
	table := server.Declare("t", `{"key": ["customer", "day"], "columns": [
		{"name": "customer", "type": "text"}, {"name": "day", "type": "int"}, {"name": "n", "type": "int", "merge": "sum"}]}`)
	var writes strings.Builder
	for day := range 52 {
		fmt.Fprintf(&writes, `{"customer": "a&b", "day": %d, "n": 1} {"customer": "c", "day": %[1]d, "n": 1}`, day)
	}
	table.Write(writes.String())
	table.Update()
	table.Write(`{"customer": "a&b", "day": 7, "n": 4241}`)

	b := open(t, server.URL+"/#/tables/t/rows")
	b.Enter("[type=search]", "a&b"+kb.Enter)
	b.See("main", "Export the matches")
	b.click("Next")
	b.expectTexts("td.pinned", "a&b50", "a&b51")
	b.Do(chromedp.Reload())
	b.expectTexts("td.pinned", "a&b50", "a&b51")
	b.Expect(`document.querySelector("[type=search]").value`, "a&b")

	b.Do(chromedp.Click(chromedp.CSS("[type=checkbox]")))
	b.See("main", "These are the stored values", "fill in day")
	b.Enter(".fields label + label input", "7"+kb.Enter)
	b.expectTexts("tbody td", "a&b7", "4242")
	b.Do(chromedp.Click(chromedp.CSS("[type=checkbox]")))
	b.expectTexts("tbody td", "a&b7", "1")
}

func TestRowsAreFoundByTheFirstLettersOfTheirKey(t *testing.T) {
	server := start(t)
	table := server.Declare("t", apptest.Counter)
	table.Write(`{"k": "abel"} {"k": "acme"} {"k": "actor"}`)
	table.Update()

	b := open(t, server.URL+"/#/tables/t/rows")
	b.Enter("[type=search]", "ac"+kb.Enter)
	b.expectTexts("td.pinned", "acme", "actor")
	b.See("main", `No k is exactly "ac"`, "Export from there on")
	b.Do(chromedp.Click(chromedp.CSS("[type=checkbox]")))
	b.See("main", "These are the stored values", "fill in a whole key")
	b.Enter("[type=search]", "acme"+kb.Enter)
	b.expectTexts("td.pinned", "acme")
	b.Expect(`document.querySelector(".tools .warning").textContent`, "")
	b.Enter("[type=search]", "zz"+kb.Enter)
	b.See("main", `There is no row whose k is "zz"`)
}

func TestRowsWithoutAKeyMayRepeat(t *testing.T) {
	server := start(t)
	table := server.Declare("t", `{"columns": [{"name": "a", "type": "text"}]}`)
	table.Write(`{"a": "x"} {"a": "x"} {"a": ""}`)
	b := open(t, server.URL+"/#/tables/t/rows")
	b.click("Update")
	b.expectTexts("tbody td", "x", "x", "empty")
	table.Write(`{"a": "x"} {"a": null}`)
	b.click("Update")
	b.expectTexts("tbody td", "x", "x", "empty", "x", "null")
}

func TestAWideTableKeepsItsHeaderKeyAndPlace(t *testing.T) {
	server := start(t)
	var columns, writes strings.Builder
	for i := range 40 {
		fmt.Fprintf(&columns, `{"name": "column_%d", "type": "int"},`, i)
		fmt.Fprintf(&writes, `{"k": "key %02d"}`, i)
	}
	table := server.Declare("t", `{"key": ["k"], "columns": [`+columns.String()+`{"name": "k", "type": "text"}]}`)
	table.Write(writes.String())
	table.Update()

	b := open(t, server.URL+"/#/tables/t/rows")
	b.See("tbody", "key 39")
	b.Eval(`document.querySelector(".grid").scrollTo(2000, 300)`)
	b.click("history")
	b.See("tbody", "40 writes")
	b.Eval("history.back()")
	const scrolled = `(e => [e?.scrollLeft, e?.scrollTop])(document.querySelector(".grid"))`
	b.Expect(scrolled, "2000,300")
	b.Do(chromedp.Reload())
	b.Expect(scrolled, "2000,300")
	b.Expect(`((grid, head, key) => [head.top - grid.top, key.left - grid.left].map(Math.round))(
		...[".grid", "thead", "td.pinned"].map((e) => document.querySelector(e).getBoundingClientRect()))`, "0,0")
}

func TestRecordsArePagedAcrossPartitions(t *testing.T) {
	server := start(t)
	table := server.Declare("t", apptest.With(apptest.Counter, `"partitions": 3`))
	for i := range 120 {
		table.Write(fmt.Sprintf(`{"k": "key %d"}`, i))
	}
	var want []string
	for _, p := range table.Get("/depth").Get("partitions").Array() {
		for offset := range p.Get("high").Int() {
			want = append(want, p.Get("partition").String(), fmt.Sprint(offset))
		}
	}
	require.Len(t, want, 240)

	b := open(t, server.URL+"/#/tables/t/records")
	const places = "td:nth-child(-n+2)"
	b.expectTexts(places, want[:100]...)
	b.click("Next")
	b.expectTexts(places, want[100:200]...)
	b.click("Next")
	b.expectTexts(places, want[200:]...)
	b.expectTexts(".pager :disabled", "Next")
}

func TestWhatIsClippedCanBeReadWhole(t *testing.T) {
	server := start(t)
	table := server.Declare("t", apptest.Counter)
	table.Write(`{"k": "` + strings.Repeat("x", 450) + `the end", "a": "` + strings.Repeat(`\n`, 20) + `last line"}`)
	table.Update()
	table.Write(addOne + addOne + addOne + `{"k": "fourth"}`)

	b := open(t, server.URL+"/#/tables/t/rows")
	b.click("Show all 457 characters")
	b.See("dialog", "the end")
	b.click("Close")
	b.click("Show all 29 characters")
	b.See("dialog", "last line")
	b.click("Close")
	b.click("records")
	b.click("Show all 4 writes")
	b.See("dialog", "fourth")
}

func TestAValueIsShownAsItWasWritten(t *testing.T) {
	server := start(t)
	table := withRejects(server, 0)
	// The emoji's two UTF-16 units lie on either side of the clip.
	table.Write(`{"k": "a", "n": 1, "a": "two  spaces"} {"k": "b", "a": "` + strings.Repeat("x", 399) + `😀 more"}`)
	b := open(t, server.URL+"/#/tables/t/records")
	b.See("tbody", "two  spaces")
	b.click("Update")
	b.click("rejects")
	b.See("tbody", "Discard…", "two  spaces")
	b.click("rows")
	b.See("tbody", "Show all 405 characters")
	b.Expect(`document.querySelector("tbody").textContent.isWellFormed()`, "true")
}

func TestAListingThatTimesOutSaysSo(t *testing.T) {
	server := start(t)
	server.Declare("t", apptest.Counter)
	proxy, _ := hold(t, server, "/rejects")
	b := open(t, proxy+"/#/tables/t")
	b.Eval(`(timeout => AbortSignal.timeout = () => timeout.call(AbortSignal, 500))(AbortSignal.timeout)`)
	b.click("rejects")
	b.See("main", "Rejects could not be loaded. The server does not answer")
}

func TestHiddenUpdatesAreNotCalledRoutine(t *testing.T) {
	server := start(t)
	withRejects(server, 1)
	b := open(t, server.URL+"/#/tables/t/history?notable=true")
	b.See("main", "Hide updates", "Nothing has happened but updates.")
}

func TestHistoryIsPagedAndFiltered(t *testing.T) {
	server := start(t)
	table := server.Declare("t", apptest.With(apptest.Counter, `"partitions": 3`))
	table.Write(addOne)
	table.Do(http.StatusOK, http.MethodPost, "/seek", `{"to": "latest", "force": true, "note": "a bad import"}`)
	table.Do(http.StatusOK, http.MethodPost, "/pause?partition=0&partition=2", "")
	table.Do(http.StatusOK, http.MethodPost, "/resume?partition=2", "")
	table.Do(http.StatusOK, http.MethodPost, "/resume", "")
	for range 50 {
		table.Write(addOne)
		table.Update()
	}

	b := open(t, server.URL+"/#/tables/t/history")
	b.click("Next")
	b.See("tbody", "Skipped 1 record", "a bad import", "Paused partitions 0, 2.", "Resumed partition 2. Paused afterwards: partition 0.")
	b.Do(chromedp.Click(chromedp.CSS("[type=checkbox]")))
	b.Expect("location.hash", "#/tables/t/history?notable=true")
	table.Do(http.StatusOK, http.MethodPost, "/pause", "")
	b.expectTexts("td:nth-child(2)", "pause", "resume", "resume", "pause", "seek")
}
