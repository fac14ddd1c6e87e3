package dashboard_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
	"mergeq/test/harness"
)

// balance returns the URL of a proxy that serves some servers under a path prefix.
// They take turns at each path, so that no rhythm of the page's requests can tie one to a server.
func balance(t *testing.T, servers ...*apptest.Server) string {
	var targets []*url.URL
	for _, server := range servers {
		target, err := url.Parse(server.URL)
		require.NoError(t, err)
		targets = append(targets, target)
	}
	var mu sync.Mutex
	turns := map[string]int{}
	forward := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		mu.Lock()
		defer mu.Unlock()
		turns[r.In.URL.Path]++
		r.SetURL(targets[turns[r.In.URL.Path]%len(targets)])
		r.Out.Host = r.In.Host
	}}
	proxy := httptest.NewServer(http.StripPrefix("/queue", forward))
	t.Cleanup(proxy.Close)
	return proxy.URL + "/queue/"
}

func TestTwoServersBehindOneProxy(t *testing.T) {
	in := apptest.New(t, apptest.Full)
	first, second := in.Start(), in.Start()
	table := first.Declare("t", apptest.Counter)
	table.Write(addOne + addOne + addOne)
	second.Table("t").Write(addOne)

	b := open(t, balance(t, first, second))
	b.click("t")
	// What each server had counted before the page first heard from it is not a rate.
	b.See(".charts", "2 queued", "0 writes/s on the 2 servers seen")
	b.click("Update")
	b.See("main", "Applied 4 writes into 1 row", "Everything is applied")
	b.click("rows")
	b.expectTexts("tbody td", "a", "4", "null")
}

func TestAnActionOnOneServerShowsOnAnother(t *testing.T) {
	in := apptest.New(t, apptest.Full)
	first, second := in.Start(), in.Start()
	b := open(t, second.URL)
	b.See("h1", "No tables yet")
	table := withRejects(first, 1)
	b.See("tbody", "1 reject")

	b.click("t")
	b.click("history")
	table.Do(http.StatusOK, http.MethodPost, "/pause", "")
	b.See(".heading", "paused")
	b.expectTexts("td:nth-child(2)", "pause", "update")
	b.click("Resume")
	b.See(".messages", "Resumed")
	table.Write(`{"k": "b"}`)
	require.EqualValues(t, 1, table.Update().Get("rows.inserted").Int())
}

// keepWriting adds one to the row a, in one record after another, until stop is called. written counts them.
func keepWriting(t *testing.T, table apptest.Table) (written *atomic.Int64, stop func()) {
	written = new(atomic.Int64)
	ctx, cancel := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for ctx.Err() == nil {
			reply, err := table.Server.Try(http.MethodPost, table.Path("/writes"), addOne)
			if !assert.NoError(t, err) || !assert.Equal(t, http.StatusAccepted, reply.Status) {
				return
			}
			written.Add(1)
		}
	})
	stop = func() {
		cancel()
		writer.Wait()
	}
	t.Cleanup(stop)
	return written, stop
}

func TestASeekAmidWritesSkipsWhatTheDialogSaid(t *testing.T) {
	server := apptest.New(t, apptest.Full).Start()
	table := server.Declare("t", apptest.With(apptest.Counter, `"partitions": 4`))
	b := open(t, server.URL+"/#/tables/t/rows")
	table.Write(addOne + addOne)
	table.Update()
	table.Write(addOne)
	table.Write(addOne)
	written, stop := keepWriting(t, table)

	b.click("Seek…")
	b.Press("latest" + kb.Enter)
	b.See("dialog", "Force seek")
	b.See("dialog summary", "The offsets of 4 partitions")
	said := regexp.MustCompile(`Skip ([\d,]+) records`).FindStringSubmatch(b.Eval(`document.querySelector("dialog").innerText`))
	require.NotNil(t, said)
	skipped, err := strconv.ParseInt(strings.ReplaceAll(said[1], ",", ""), 10, 64)
	require.NoError(t, err)

	// More records arrive between the question and the consent.
	require.NoError(t, harness.Until(t.Context(), "later writes", func() bool { return written.Load() > skipped }))
	b.Press(" " + kb.Enter)
	b.See(".messages", said[1]+" records skipped")
	stop()
	b.click("Update")
	b.expectTexts("tbody td", "a", fmt.Sprint(4+written.Load()-skipped), "null")
}
