package dashboard_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

const listedNames = `[...document.querySelectorAll("tbody a")].map((a) => a.textContent)`

func declareMany(server *apptest.Server, n int) {
	for i := range n {
		server.Declare(fmt.Sprintf("t%03d", i), apptest.Counter)
	}
}

func TestTroubleComesFirstOnAPhone(t *testing.T) {
	server, long := start(t), strings.Repeat("w", 63)
	declareMany(server, 60)
	withReject(server, long)
	server.Table("t059").Do(http.StatusOK, http.MethodPost, "/pause", "")
	b := open(t, server.URL)
	b.Do(chromedp.EmulateViewport(360, 740))
	b.See("tbody tr", long, "1 reject")
	b.See("tbody tr:nth-child(2)", "t059", "paused")
	b.Expect(`document.querySelector("tbody a").offsetHeight < 25`, "true")
	b.Expect(`[document.documentElement, document.querySelector(".grid")].every((e) => e.scrollWidth <= e.clientWidth)`, "true")
	b.click("2 in trouble")
	b.Expect(listedNames, long+",t059")
	b.click("1 paused")
	b.Expect(listedNames, "t059")
}

func TestTroublesAreRanked(t *testing.T) {
	ranked := open(t, start(t).URL).Eval(`import("./static/trouble.js").then(({severity, troublesOf}) => [
		{state: "ok", depth: 1, oldest_age_seconds: 899}, {state: "paused"}, {state: "ok", depth: 1, oldest_age_seconds: 900},
		{state: "paused", rejects: 1}, {state: "unknown"}, {state: "failing"}, {state: "gap"},
	].sort((a, b) => severity(b) - severity(a)).map((status) => troublesOf(status).map(({id}) => id).join("+") || "none"))`)
	require.Equal(t, "gap,failing,unknown,rejects+paused,old,paused,none", ranked)
}

func TestListStaysCurrentAroundTheFocus(t *testing.T) {
	server := start(t)
	declareMany(server, 3)
	b := open(t, server.URL)
	b.See("tbody", "t001")
	b.Eval(`document.querySelectorAll("tbody a")[1].focus()`)
	withReject(server, "worse")
	server.Table("t001").Do(http.StatusOK, http.MethodPost, "/pause", "")
	b.Expect(listedNames, "worse,t001,t000,t002")
	b.Expect("document.activeElement.textContent", "t001")
}

func TestListKeepsItsPlace(t *testing.T) {
	server := start(t)
	declareMany(server, 80)
	server.Table("t070").Write(`{"k": "a"}`)
	b := open(t, server.URL)
	b.Enter("[type=search]", "t0")
	b.click("Depth")
	b.click("Next")
	b.See("tbody tr", "t049")
	b.Eval(`(scrollTo(0, 600), document.querySelector("tbody a").click())`)
	b.See("h1", "t049")
	b.Expect("scrollY", "0")

	const place = `[document.querySelector("[type=search]")?.value, document.querySelector("[aria-sort]")?.textContent,
		document.querySelector("tbody a")?.textContent, scrollY]`
	b.Eval("history.back()")
	b.Expect(place, "t0,Depth,t049,600")
	b.Do(chromedp.Reload())
	b.Expect(place, "t0,Depth,t049,600")
	b.click("mergeq")
	b.Expect(place+".slice(0, 3)", ",State,t000")
}

func TestThousandTables(t *testing.T) {
	testenv.Slow(t)
	server := start(t)
	declareMany(server, 1000)
	server.Table("t777").Do(http.StatusOK, http.MethodPost, "/pause", "")
	b := open(t, server.URL)
	b.See("main", "999 ok · 1 in trouble", "1–50 of 1,000")
	b.See("tbody tr", "t777")
	b.Enter("[type=search]", "t99")
	b.Expect(listedNames+".length", "10")
}
