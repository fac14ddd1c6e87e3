package dashboard_test

import (
	"net/http"
	"strings"
	"testing"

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

func TestSettlingAllTakesOnlyTheRejectsShown(t *testing.T) {
	server := start(t)
	table := server.Declare("t", apptest.Counter)
	table.Write(`{"k": "a", "n": ` + maxInt + `}` + addOne + addOne)
	table.Update()
	b := open(t, server.URL+"/#/tables/t/rejects")
	b.See("main", "2 writes that an update could not apply")

	table.Write(strings.Repeat(addOne, 30))
	table.Update()
	b.click("Discard all…")
	b.See("dialog", "Discard 2 rejects, up to ID 2?")
	b.click("Discard")
	b.See("main", "Discarded 2 rejects", "30 writes that an update could not apply")

	table.Write(addOne)
	table.Update()
	b.click("Retry all")
	b.See("main", "Retried 30 rejects")
	require.EqualValues(t, 31, table.Get("/rejects").Get("count").Int())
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
	b.See("tbody", "paused, withdrawn")
	b.click("t")
	b.See("main", "This table is withdrawn")
	b.click("Resume")
	b.See("main", "t is not declared")
	require.JSONEq(t, `[{"k": "a", "n": 1, "a": null}]`, server.Declare("t", apptest.Counter).Rows())
}
