package dashboard_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"mergeq/httpapi/access"
	"mergeq/test/apptest"
)

func TestAPageOffersOnlyWhatItsTokenMayUse(t *testing.T) {
	cases := []struct{ rights, tabs, buttons string }{
		{"monitor", "partitions", ""},
		{"update", "partitions definition write", "Update"},
		{"read", "partitions history records rows rejects definition write", ""},
		{"admin by_k", "partitions rows definition", "Update"},
		{"admin calls", "partitions history records rejects definition write", "Update Pause Seek… Pause"},
	}
	secret := func(i int) string { return strings.Repeat(string(rune('a'+i)), 32) }
	lines := []string{secret(len(cases)) + " admin"}
	for i, c := range cases {
		lines = append(lines, secret(i)+" "+c.rights)
	}
	tokens, err := access.Parse(strings.Join(lines, "\n"))
	require.NoError(t, err)
	server := start(t, func(o *apptest.Options) { o.API.Tokens = tokens })
	server.Token = secret(len(cases))
	stream := server.DeclareStream("calls", `{"on_invalid": "reject"}`)
	server.Declare("by_k", apptest.With(apptest.Counter, `"stream": "calls"`))
	stream.Write(addOne + `{"k": "a", "n": "many"}`)
	stream.Update()
	stream.Do(http.StatusOK, http.MethodPost, "/seek", `{"to": "earliest", "force": true}`)

	b := open(t, server.URL+"/#/tables/calls/rejects")
	for i, c := range cases {
		b.Enter("[type=password]", secret(i)+kb.Enter)
		tabs := strings.Fields(c.tabs)
		b.expectTexts(".tabs a", tabs...)
		for _, tab := range tabs {
			b.click(tab)
			b.expectTexts(".tabs [aria-current]", tab)
			b.Do(chromedp.WaitVisible(chromedp.CSS(".tabs + div :is(td, pre)")))
			if c.rights == "read" {
				b.expectTexts("td button, .heading button")
			}
		}
		b.click("partitions")
		b.expectTexts("main button", strings.Fields(c.buttons)...)
		if c.buttons != "" {
			b.click("Update")
			b.See(".messages", "pplied")
			stream.Write(addOne)
		}
		b.Expect(`performance.getEntriesByType("resource").filter((e) => e.responseStatus === 403).map((e) => e.name)`, "")
		b.click("Sign out")
	}
}
