package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

// intercept returns the URL of a proxy for a server. Requests whose path ends in a suffix go to handle, which may pass them on.
func intercept(t *testing.T, server *apptest.Server, suffix string, handle func(http.ResponseWriter, *http.Request, http.Handler)) string {
	target, err := url.Parse(server.URL)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, suffix) {
			handle(w, r, forward)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

// hold returns the URL of a proxy at which requests whose path ends in a suffix wait until they are released.
func hold(t *testing.T, server *apptest.Server, suffix string) (proxyURL string, release func()) {
	released := make(chan struct{})
	proxyURL = intercept(t, server, suffix, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		select {
		case <-released:
			forward.ServeHTTP(w, r)
		case <-t.Context().Done():
		}
	})
	return proxyURL, sync.OnceFunc(func() { close(released) })
}

// withRejects declares a table whose one row is full, so that each addOne is rejected, and has some rejected.
func withRejects(server *apptest.Server, rejects int) apptest.Table {
	table := server.Declare("t", apptest.Counter)
	table.Write(`{"k": "a", "n": ` + maxInt + `}` + strings.Repeat(addOne, rejects))
	table.Update()
	return table
}

// expectTexts waits until the elements that a selector matches, and that are shown, have some texts.
func (b browser) expectTexts(selector string, texts ...string) {
	b.t.Helper()
	b.Expect(fmt.Sprintf(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.firstChild?.textContent).join("|")`,
		selector), strings.Join(texts, "|"))
}
