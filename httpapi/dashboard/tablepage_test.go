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

const (
	markup = `<img src=x onerror=alert(1)></td><b>`
	maxInt = "9223372036854775807"
)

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
	b.See("main", "1 write rejected")
	b.click("Discard…")
	b.click("Discard")
	b.See("main", "Discarded reject 2", "No rejects")
	require.Empty(t, table.Get("/rejects").Get("rejects").Array())
}

func TestSeekByKeyboardAsksBeforeForcing(t *testing.T) {
	server := start(t)
	table, b := withReject(server, "t"), open(t, server.URL)
	offset := func() int64 { return table.Get("/depth").Get("partitions.0.offset").Int() }
	b.See("tbody", "1 reject")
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
	b.See("dialog", "Apply 1 record again", "Add the same values a second time to: n")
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

func TestPhoneNeverScrollsSideways(t *testing.T) {
	server, name := start(t), strings.Repeat("w", 63)
	withReject(server, name)
	b := open(t, server.URL)
	b.Do(chromedp.EmulateViewport(360, 740))
	b.See("tbody", name)
	b.Expect("document.documentElement.scrollWidth <= innerWidth", "true")
	b.click(name)
	for _, tab := range []string{"partitions", "history", "records", "rows", "rejects", "definition", "write"} {
		b.click(tab)
		b.See("[aria-current]", tab[1:])
		b.Expect(`document.querySelector(".tabs + div :is(td, pre)") && document.documentElement.scrollWidth <= innerWidth`, "true")
		b.Expect(`[...document.querySelectorAll("main :is(a, button)")].filter((e) => e.getBoundingClientRect().right > innerWidth).length`, "0")
	}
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

	server.Declare("by_any", apptest.With(apptest.Counter, `"stream": "calls"`))
	b.See(".tools select", "by_any")
	b.See("tbody", "small")
	b.click("definition")
	b.See(".tabs + div", `"id": "id"`, `"name": "by_model"`)
}

func TestAMissingTableFollowsItsDeclaration(t *testing.T) {
	server := start(t)
	server.DeclareStream("calls", `{}`)
	b := open(t, server.URL+"/#/tables/by_k")
	b.See("main", "by_k is not declared")
	table := server.Declare("by_k", apptest.With(apptest.Counter, `"stream": "calls"`))
	b.See("main", "by_k is shown with its stream, calls")
	table.Do(http.StatusNoContent, http.MethodDelete, "", "")
	b.See("main", "by_k is not declared")
}

func TestLeavingAPageClosesEveryDialog(t *testing.T) {
	server := start(t)
	withRejects(server, 0).Write(`{"k": "a", "n": 1, "a": "` + strings.Repeat("x", 500) + `"}`)
	b := open(t, server.URL+"/#/tables/t/rejects")
	b.click("Update")
	b.click("Discard…")
	b.Do(chromedp.Click(chromedp.CSS("dialog .plain")))
	const dialogs = `document.querySelectorAll("dialog").length`
	b.Expect(dialogs, "2")
	b.Eval(`location.hash = "#/"`)
	b.Expect(dialogs, "0")
}

func TestAFillIsShownInThePartitionsAndTheHistory(t *testing.T) {
	server := start(t)
	stream := server.DeclareStream("calls", `{}`)
	server.Declare("early", apptest.With(apptest.Counter, `"stream": "calls"`))
	stream.Write(addOne)
	stream.Update()
	server.Declare("late", apptest.With(apptest.Counter, `"stream": "calls", "start": "earliest"`))

	b := open(t, server.URL+"/#/tables/calls")
	b.expectTexts("td .state", "1 to fill")
	b.click("Update")
	b.expectTexts("td .state", "ok")
	b.Eval(`location.hash = "#/tables/calls/history?notable=true"`)
	b.expectTexts("td:nth-child(2)", "fill")
	b.See("tbody", "Filling late", "Applied 1 write into 1 row")
}
