package clients

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/client"
	"mergeq/test/browsertest"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

// clicksDefinition has a row for each write, whose n is the number of times that it counted.
const clicksDefinition = `{"key": ["k"], "columns": [{"name": "k", "type": "int"},
	{"name": "n", "type": "int", "merge": "sum"}, {"name": "pad", "type": "text"}]}`

func TestAPageWritesAndReadsFromAnotherOrigin(t *testing.T) {
	s := startSite(t)
	tab := s.open()
	tab.Eval(`writer.write({k: 2n ** 63n - 1n, n: 1, pad: "€"})`)
	tab.Eval(`writer.write({k: "bad"})`)

	tab.Eval(`writeClicks(0, 300).then(() => writer.close())`)

	assert.Equal(t, "refused bad", tab.Eval(`localStorage.reported`))
	assert.Equal(t, "bigint 9223372036854775807 €",
		tab.Eval(`client.row("clicks", 2n ** 63n - 1n, {pending: true}).then((row) => [typeof row.k, row.k, row.pad].join(" "))`))
	assert.Equal(t, "404 not_found", tab.Eval(`client.depth("none").catch((error) => error.status + " " + error.code)`))
	s.expectClicks(301)
}

func TestAHiddenPageFlushes(t *testing.T) {
	s := startSite(t)
	tab := s.open()
	tab.Eval(`writeClicks(0, 3)`)
	tab.Eval(`open("about:blank")`)
	tab.Expect(`document.visibilityState`, "hidden")
	s.expectClicks(3)
}

func TestAClosedTabsWritesArrive(t *testing.T) {
	s := startSite(t)
	tab := s.open()
	tab.Eval(`window.child = open(location.href)`)
	tab.Expect(`typeof child.writeClicks`, "function")

	// One batch is in flight, and more wait behind it. The last write comes from the page's own pagehide listener.
	s.hold()
	tab.Eval(`child.writeClicks(0, 50)`)
	tab.Eval(`child.writeOnPageHide(50)`)
	s.awaitPosts(1)
	tab.Eval(`child.close()`)
	s.awaitPosts(5)
	tab.Expect(`child.closed`, "true")
	s.release()

	s.expectClicks(51)
	assert.Equal(t, "undefined", tab.Eval(`localStorage.reported`))
}

func TestLeavingAPageEndsItsBackoff(t *testing.T) {
	s := startSite(t)
	tab := s.open()
	s.loseAnswer.Store(true)
	tab.Eval(`writeClicks(0, 2).then(() => { writer.flush(); })`)
	tab.Expect(`warnings.length`, "1")
	tab.Eval(`writeClicks(2, 3)`)
	tab.Eval(`location.href = "elsewhere.html"`)

	s.awaitPosts(3)
	s.expectClicks(3)
}

func TestAPageReportsWhatCannotGoAndCarriesOnWhenItReturns(t *testing.T) {
	s := startSite(t)
	tab := s.open()
	s.hold()
	tab.Eval(`writeClicks(0, 66)`) // The keepalive budget holds 64 of them.
	s.awaitPosts(1)
	tab.Eval(`location.href = "elsewhere.html"`)
	tab.Expect(`document.title`, "Elsewhere")
	tab.Expect(`localStorage.reported`, "not_sent 64 65")
	s.awaitPosts(4)
	s.release()
	s.expectClicks(64)

	tab.Eval(`history.back()`)
	tab.Expect(`window.restored`, "true")
	tab.Eval(`writeClicks(64, 100).then(() => writer.close())`)
	s.expectClicks(100)
	assert.Equal(t, "not_sent 64 65", tab.Eval(`localStorage.reported`))
}

// A site is a page on one origin, and mergeq on another, behind a proxy that can hold a write or lose its answer.
type site struct {
	t       *testing.T
	server  *harness.Server
	pageURL string
	// posts counts the writes that have come to the proxy.
	posts atomic.Int64
	// loseAnswer replaces the next write's answer with a 503 that asks for a wait of a minute.
	loseAnswer atomic.Bool
	// held is locked while writes wait at the proxy.
	held    sync.RWMutex
	release func()
}

func startSite(t *testing.T) *site {
	t.Helper()
	dist := filepath.Join(testenv.TypeScriptClient(t), "node_modules", "mergeq", "dist")
	files := http.NewServeMux()
	files.Handle("/", http.FileServer(http.Dir("testdata/browser")))
	files.Handle("/mergeq/", http.StripPrefix("/mergeq/", http.FileServer(http.Dir(dist))))
	pages := httptest.NewServer(files)
	t.Cleanup(pages.Close)

	admin, token := rand.Text()+rand.Text(), rand.Text()+rand.Text()
	server, err := harness.NewServer(harness.ServerOptions{
		Program: testenv.Mergeq(t),
		Dir:     t.TempDir(),
		Flags:   []string{"--cors-origin", pages.URL},
		Env:     []string{"MERGEQ_TOKENS=" + admin + " admin;" + token + " write,read"},
	})
	require.NoError(t, err)
	t.Cleanup(func() { server.Kill() })
	require.NoError(t, server.Start(t.Context()))
	server.Token = admin
	_, err = server.Call(t.Context(), http.MethodPut, "/v1/tables/clicks", json.RawMessage(clicksDefinition))
	require.NoError(t, err)

	s := &site{t: t, server: server}
	proxy := httptest.NewServer(s.proxy())
	t.Cleanup(proxy.Close)
	s.pageURL = pages.URL + "/?" + url.Values{"server": {proxy.URL}, "token": {token}}.Encode()
	return s
}

func (s *site) proxy() http.HandlerFunc {
	target, err := url.Parse(s.server.URL)
	require.NoError(s.t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ModifyResponse = func(response *http.Response) error {
		if response.Request.Method == http.MethodPost && s.loseAnswer.Swap(false) {
			response.StatusCode = http.StatusServiceUnavailable
			response.Header.Set("Retry-After", "60")
		}
		return nil
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			// Only once the body is read does the request's context end when the browser hangs up.
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			s.posts.Add(1)
			s.held.RLock()
			defer s.held.RUnlock()
		}
		forward.ServeHTTP(w, r)
	}
}

func (s *site) open() browsertest.Tab {
	s.t.Helper()
	tab := browsertest.Open(s.t, s.pageURL)
	tab.Expect(`typeof writeClicks`, "function")
	return tab
}

// hold makes writes wait at the proxy until release is called.
func (s *site) hold() {
	s.held.Lock()
	s.release = sync.OnceFunc(s.held.Unlock)
	s.t.Cleanup(s.release)
}

func (s *site) awaitPosts(count int64) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) { assert.GreaterOrEqual(t, s.posts.Load(), count, "requests") })
}

// expectClicks waits until the table has a number of rows, of which each has counted once.
func (s *site) expectClicks(count int) {
	s.t.Helper()
	c := &client.Client{URL: s.server.URL, Token: s.server.Token}
	s.eventually(func(t *assert.CollectT) {
		_, err := c.Update(s.t.Context(), "clicks", client.UpdateOptions{})
		require.NoError(t, err)
		page, err := c.Rows(s.t.Context(), "clicks", client.RowQuery{Columns: []string{"n"}, Limit: 1000})
		require.NoError(t, err)
		assert.Len(t, page.Value.Rows, count)
		for _, row := range page.Value.Rows {
			require.JSONEq(t, `{"n": 1}`, string(row))
		}
	})
}

// eventually waits for less than the Retry-After of a lost answer.
func (s *site) eventually(check func(t *assert.CollectT)) {
	s.t.Helper()
	require.EventuallyWithT(s.t, check, 30*time.Second, 20*time.Millisecond)
}
