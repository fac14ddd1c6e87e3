package dashboard_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/apptest"
)

const addOne = `{"k": "a", "n": 1}`

func TestSeekDoesOnlyWhatWasShown(t *testing.T) {
	server := start(t)
	table := server.Declare("t", apptest.Counter)
	table.Write(addOne)
	b := open(t, server.URL+"/#/tables/t")
	b.click("Seek…")
	b.Press("latest" + kb.Enter)
	b.See("dialog", "Skip 1 record,")

	// An update moves the offset, so the dialog asks again.
	table.Update()
	table.Write(addOne)
	table.Write(addOne)
	b.Press(" " + kb.Enter)
	b.See("dialog", "nothing was done", "Skip 2 records")

	// A record that comes later is not among those agreed to.
	table.Write(addOne)
	b.Press(" " + kb.Enter)
	b.See("main", "2 records skipped")
	require.EqualValues(t, 1, table.Get("/depth").Get("depth").Int())
}

func TestDiscardingAllTakesOnlyTheRejectsShown(t *testing.T) {
	server := start(t)
	table := withRejects(server, 2)
	b := open(t, server.URL+"/#/tables/t/rejects")
	b.See("main", "2 writes that an update could not apply")
	b.click("Discard all…")

	table.Write(strings.Repeat(addOne, 30))
	table.Update()
	b.See("main", "32 writes that an update could not apply")
	b.See("dialog", "Discard 2 rejects, up to ID 2?")
	b.click("Discard")
	b.See("main", "Discarded 2 rejects", "30 writes that an update could not apply")
}

func TestRejectedWritesDoNotReadLikeASuccess(t *testing.T) {
	server := start(t)
	table := withRejects(server, 0)
	table.Write(addOne + addOne)
	b := open(t, server.URL+"/#/tables/t")
	b.click("Update")
	b.See(".message.error", "Nothing was applied: 2 writes rejected.")
	b.expectTexts(".heading .state", "2 rejects")

	table.Write(addOne + `{"k": "b"}`)
	b.click("Update")
	b.See(".message.warning", "Applied 1 of 2 writes into 1 row: 1 write rejected.")
	b.click("See the rejects")
	b.See("main", "3 writes that an update could not apply")
	b.click("Retry all")
	b.See(".message.error", "Nothing was applied: 3 writes rejected.")
}

func TestADoubleClickIsOneAction(t *testing.T) {
	server := start(t)
	table := server.Declare("t", apptest.With(apptest.Counter, `"partitions": 3`))
	b := open(t, server.URL+"/#/tables/t")
	b.See("tbody", "Pause")
	const place = `document.querySelector("td button").getBoundingClientRect().top + scrollY`
	before := b.Eval(place)

	// The action ends between the two clicks, so the second is on Resume.
	b.Do(chromedp.Click(chromedp.CSS("td button")))
	b.See(".messages", "Partition 0 is paused")
	require.Equal(t, before, b.Eval(place))
	b.Eval(`document.querySelector("td button").dispatchEvent(new MouseEvent("click", {detail: 2}))`)
	require.Contains(t, b.Eval(`document.querySelector(".messages").innerText`), "Partition 0 is paused")
	require.JSONEq(t, `["pause"]`, table.Get("/updates").Get("updates.#.kind").Raw)
}

func TestAPartlyPausedTableCanBePausedWhole(t *testing.T) {
	server := start(t)
	table := server.Declare("t", apptest.With(apptest.Counter, `"partitions": 3`))
	table.Do(http.StatusOK, http.MethodPost, "/pause?partition=1", "")
	b := open(t, server.URL+"/#/tables/t")
	b.expectTexts(".heading button", "Update", "Pause all", "Resume all", "Seek…")
	b.click("Pause all")
	b.expectTexts(".heading button", "Update", "Resume", "Seek…")
	b.Expect("document.activeElement.textContent", "Resume")
	require.JSONEq(t, `[true, true, true]`, table.Get("/depth").Get("partitions.#.paused").Raw)
}

func TestPauseWorksDuringAnUpdate(t *testing.T) {
	server := start(t)
	server.Declare("t", apptest.Counter).Write(addOne)
	proxy, release := hold(t, server, "/update")
	b := open(t, proxy+"/#/tables/t")
	b.click("Update")
	b.click("Update")
	b.click("Pause")
	b.expectTexts(".message", "Updating…", "Paused. Writes still queue. ")
	b.expectTexts("button[aria-busy]", "Update")
	release()
	b.See(".messages", "stopped short")
	b.expectTexts("button[aria-busy]")
}

func TestASlowSeekCannotBeCancelledAndIsReported(t *testing.T) {
	server := start(t)
	server.Declare("t", apptest.Counter)
	proxy, release := hold(t, server, "/seek")
	b := open(t, proxy+"/#/tables/t")
	b.click("Seek…")
	b.Press("latest" + kb.Enter)
	b.expectTexts("dialog :is([aria-busy], :disabled)", "Cancel", "Seek")
	b.Press(kb.Escape)
	b.See(".messages", "cannot be cancelled")
	release()
	b.See(".messages", "Moved the offset")
}

func TestAWithdrawnTableIsShownUntilItIsEmpty(t *testing.T) {
	in := apptest.New(t, apptest.Embedded)
	server := in.Start()
	table := server.Declare("t", apptest.Counter)
	table.Do(http.StatusOK, http.MethodPost, "/pause", "")
	table.Do(http.StatusNoContent, http.MethodDelete, "", "")
	// A server that has not heard of the withdrawal yet would queue this.
	require.NoError(t, in.Queue.Append(t.Context(), in.Namespace+".t", []queue.Record{{Value: []byte(addOne)}}))

	b := open(t, server.URL)
	server.Declare("other", apptest.Counter)
	b.See("tbody", "paused", "withdrawn", "other")
	b.click("1 withdrawn")
	b.Expect(listedNames, "t")
	b.click("t")
	b.See("main", "This table is withdrawn")
	b.click("Resume")
	b.See("main", "t is not declared")
	require.JSONEq(t, `[{"k": "a", "n": 1, "a": null}]`, server.Declare("t", apptest.Counter).Rows())
}
