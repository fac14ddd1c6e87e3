package dashboard_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

// A shakyFront is a proxy whose API can be taken down, or frozen.
type shakyFront struct {
	URL    string
	down   atomic.Bool
	frozen sync.RWMutex
}

func newShakyFront(t *testing.T, server *apptest.Server) *shakyFront {
	front := new(shakyFront)
	front.URL = intercept(t, server, "", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		front.frozen.RLock()
		defer front.frozen.RUnlock()
		if front.down.Load() && strings.HasPrefix(r.URL.Path, "/v1/") {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		forward.ServeHTTP(w, r)
	})
	return front
}

// freeze holds every request until thaw is called, or the test ends.
func (f *shakyFront) freeze(t *testing.T) (thaw func()) {
	f.frozen.Lock()
	thaw = sync.OnceFunc(f.frozen.Unlock)
	t.Cleanup(thaw)
	return thaw
}

func TestFrozenServerIsNotLive(t *testing.T) {
	server := start(t)
	declareMany(server, 30)
	front := newShakyFront(t, server)
	b := open(t, front.URL)
	b.See("header", "Live")
	b.Eval("scrollTo(0, 600)")

	// The page says so while its request is still waiting, and uses the answer when that comes.
	thaw := front.freeze(t)
	b.See("header", "Not live. Waiting for the server.", "The figures are")
	b.Expect(`[scrollY > 0, document.querySelector("header").getBoundingClientRect().top]`, "true,0")
	server.Table("t000").Write(`{"k": "a"}`)
	thaw()
	b.See("header", "Live")
	b.See(".figure", "1 queued")
}

// While the queue is frozen, the server takes 4 seconds to say that the depth is unknown.
func TestSlowServerKeepsTheHeaderSteady(t *testing.T) {
	var slow atomic.Bool
	slow.Store(true)
	proxy := intercept(t, start(t), "/depth", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if slow.Load() {
			time.Sleep(4 * time.Second)
		}
		forward.ServeHTTP(w, r)
	})
	b := open(t, proxy)
	b.See("h1", "No tables yet")
	b.Eval(`new MutationObserver(() => (window.states ??= new Set()).add(document.body.dataset.connection))
		.observe(document.body, {attributes: true})`)
	b.Expect(`performance.getEntriesByType("resource").filter((e) => e.name.endsWith("/depth")).length >= 2`, "true")
	require.Equal(t, "slow", b.Eval("[...states]"))
	b.See("header", "Slow to answer.", "The figures are")
	slow.Store(false)
	b.See("header", "Live")
}

func TestOutageAndHiddenTabLeaveGapsInTheCharts(t *testing.T) {
	server := start(t)
	server.Declare("t", apptest.Counter)
	front := newShakyFront(t, server)
	b := open(t, front.URL)
	const runs = `document.querySelector(".plot .line")?.getAttribute("d").match(/M/g)?.length`
	b.Expect(runs, "1")
	front.down.Store(true)
	b.See("header", "Not live", "502")
	front.down.Store(false)
	b.Expect(runs+" >= 2", "true")

	// The tab is hidden for one poll.
	b.Eval(`Object.defineProperty(document, "hidden", {configurable: true, get: () => delete document.hidden})`)
	b.Expect(runs+" >= 3", "true")
}

func TestSignInDuringAnOutage(t *testing.T) {
	front := newShakyFront(t, startForGuest(t, "monitor"))
	b := open(t, front.URL)
	b.See("main", "Sign in")
	front.down.Store(true)
	b.enterToken(guestSecret)
	b.See("header", "Not live")
	front.down.Store(false)
	b.See("tbody", "mine")
}
