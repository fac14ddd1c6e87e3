package senders

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
	"mergeq/test/browsertest"
	"mergeq/test/harness"
)

// A visit is a tab that has opened the recipe's page, on another origin than mergeq's.
type visit struct {
	*recipe
	tab browsertest.Tab
}

// visitPricing opens /pricing, and waits for its first beacon. With listed, the site is given to --cors-origin.
func visitPricing(t *testing.T, stack apptest.Stack, listed bool, expectedErrors ...string) visit {
	site := httptest.NewUnstartedServer(nil)
	t.Cleanup(site.Close)
	// mergeq is at 127.0.0.1, so this name makes the page another site, and not only another port.
	origin := "http://" + strings.Replace(site.Listener.Addr().String(), "127.0.0.1", "localhost", 1)

	s := setup{heading: "sendBeacon"}
	if listed {
		s.edits = []string{"mergeq serve", "mergeq serve --cors-origin " + origin}
	}
	r := s.start(t, stack)
	page := strings.Replace(r.file("page.html"), "TOKEN", r.token, 1)
	site.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = io.WriteString(w, page)
	})
	site.Start()

	v := visit{r, browsertest.Open(t, origin+"/pricing", expectedErrors...)}
	v.awaitBeacons(1)
	return v
}

func (v visit) leave() { v.tab.Do(chromedp.Navigate("about:blank")) }

// awaitBeacons waits until the queue has so many records, since a page cannot tell when its beacon has arrived.
func (v visit) awaitBeacons(n int) {
	v.t.Helper()
	require.NoError(v.t, harness.Until(v.t.Context(), fmt.Sprint(n, " beacons"), func() bool {
		return strings.Count(v.records("site"), "\n") >= n
	}))
}

// beacon returns the JavaScript that sends an event of the page /, in a Blob of some type.
func beacon(id, eventType, blobType string) string {
	return fmt.Sprintf(`navigator.sendBeacon(url, new Blob([JSON.stringify({id: %q, type: %q, path: "/"})], {type: %q}))`,
		id, eventType, blobType)
}

func TestBeaconRecipe(t *testing.T) {
	eachStack(t, func(t *testing.T, stack apptest.Stack) {
		v := visitPricing(t, stack, false)
		v.leave()
		v.awaitBeacons(2)
		v.follow()
		assert.NotContains(t, v.records("site"), v.token)
	})
}

func TestBeaconsFromAListedOrigin(t *testing.T) {
	v := visitPricing(t, apptest.Embedded, true)
	// The JSON Blob's first use is while the page is left, so that its preflight too must outlive the page.
	v.tab.Eval(`addEventListener("pagehide", () => ` + beacon("1", "leave", "application/json") + ")")
	v.tab.Eval(beacon("2", "view", "text/plain"))
	v.tab.Eval(beacon("2", "view", "text/plain"))
	v.tab.Eval(beacon("3", "made up", "text/plain"))
	assert.Equal(t, "false", v.tab.Eval(`navigator.sendBeacon(url, " ".repeat(64 * 1024 + 1))`), "the browser's limit")
	v.leave()
	v.awaitBeacons(6)

	assert.Equal(t, counts{Writes: 6, Duplicates: 1, Ignored: 1}, v.update("site"))
	v.assertRows("pages", `[
		{"path": "/", "type": "leave", "events": 1}, {"path": "/", "type": "view", "events": 1},
		{"path": "/pricing", "type": "leave", "events": 1}, {"path": "/pricing", "type": "view", "events": 1}]`)
}

func TestAJSONBlobNeedsItsOriginListed(t *testing.T) {
	for name, c := range map[string]struct {
		listed bool
		views  int
		errors []string
	}{
		"listed":     {listed: true, views: 2},
		"not listed": {views: 1, errors: []string{"blocked by CORS policy"}},
	} {
		t.Run(name, func(t *testing.T) {
			v := visitPricing(t, apptest.Embedded, c.listed, c.errors...)
			assert.Equal(t, "true", v.tab.Eval(beacon("1", "view", "application/json")))
			assert.Equal(t, "true", v.tab.Eval(beacon("2", "view", "text/plain")))
			// A request gets its timing entry when it has ended, even if it failed. So no beacon is still on its way.
			v.tab.Expect(`performance.getEntriesByName(url).length`, "3")

			v.update("site")
			v.assertRows("pages", fmt.Sprintf(`[
				{"path": "/", "type": "view", "events": %d}, {"path": "/pricing", "type": "view", "events": 1}]`, c.views))
		})
	}
}

func TestTheRecipesPublicTokenReadsNothing(t *testing.T) {
	r := setup{heading: "sendBeacon"}.start(t, apptest.Embedded)
	visitor := harness.API{URL: r.server.URL, Token: r.token}
	for _, path := range []string{"/v1/streams", "/v1/streams/site", "/v1/streams/site/records", "/v1/tables/pages/rows"} {
		reply, err := visitor.Do(t.Context(), http.MethodGet, path, "")
		require.NoError(t, err)
		assert.Equal(t, http.StatusForbidden, reply.Status, path)
	}
}
