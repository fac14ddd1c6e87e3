package dashboard_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"mergeq/httpapi/access"
	"mergeq/test/apptest"
)

// catchDownloads makes the page keep the files that it would save in window.saved, as promises of "NAME: CONTENT".
func (b browser) catchDownloads() {
	b.Eval(`(() => {
		const blobs = {}, create = URL.createObjectURL;
		window.saved = [];
		URL.createObjectURL = (blob) => {
			const address = create(blob);
			blobs[address] = blob;
			return address;
		};
		HTMLAnchorElement.prototype.click = function () {
			const decoder = new TextDecoder("utf-8", {ignoreBOM: true});
			saved.push(blobs[this.href].arrayBuffer().then((bytes) => this.download + ": " + decoder.decode(bytes)));
		};
	})()`)
}

func TestExportWithAToken(t *testing.T) {
	secret := strings.Repeat("a", 32)
	tokens, err := access.Parse(secret + " admin")
	require.NoError(t, err)
	server := start(t, func(o *apptest.Options) { o.API.Tokens = tokens })
	server.Token = secret
	table := server.Declare("t", apptest.Counter)
	table.Write(`{"k": "é", "n": ` + maxInt + `}` + addOne)
	table.Update()

	b := open(t, server.URL+"/#/tables/t/rows")
	b.Enter("[type=password]", secret+kb.Enter)
	b.catchDownloads()
	export := func(format, file string) string {
		b.click(format)
		b.See(".messages", "Exported "+file)
		return b.Eval("saved.pop()")
	}
	require.Equal(t, "t.csv: \ufeffk,n,a\na,1,\né,"+maxInt+",\n", export("CSV", "t.csv"))
	b.Enter("[type=search]", "a"+kb.Enter)
	require.Equal(t, `t-a.ndjson: {"k":"a","n":1,"a":null}`+"\n", export("NDJSON", "t-a.ndjson"))
	require.Contains(t, export("Excel", "t-a.xlsx"), "t-a.xlsx: PK")

	// A part of the table must not be saved under the name of the whole.
	b.Enter("[type=search]", "b"+kb.Enter)
	b.See("main", "Export from there on")
	require.Equal(t, "t-after-b.csv: \ufeffk,n,a\né,"+maxInt+",\n", export("CSV", "t-after-b.csv"))
}

func TestAnExportThatBreaksOffSavesNothing(t *testing.T) {
	server := start(t)
	server.Declare("t", apptest.Counter)
	proxy := intercept(t, server, "/rows", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !r.URL.Query().Has("format") {
			forward.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Length", "1000")
		_, _ = w.Write([]byte("k,n,a\n"))
	})
	b := open(t, proxy+"/#/tables/t/rows")
	b.catchDownloads()
	b.click("CSV")
	b.See(".message.error", "no file was saved")
	b.Expect("saved.length", "0")
}

func TestAnExportCanBeCancelled(t *testing.T) {
	server := start(t)
	server.Declare("t", apptest.Counter)
	proxy, _ := hold(t, server, "/rows")
	b := open(t, proxy+"/#/tables/t/rows")
	b.catchDownloads()
	b.click("CSV")
	b.click("Cancel")
	b.See(".messages", "The export was cancelled")
	b.expectTexts("button[aria-busy]")
	b.Expect("saved.length", "0")
}
