package clients

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/test/harness"
	"mergeq/test/harness/proxy"
)

// A fault is something that happens to one request of writes.
type fault string

const (
	cutBefore       fault = "cut before the request arrives"
	cutMidway       fault = "cut in the middle of the body"
	cutAfterQueuing fault = "cut after the server has queued it"
	cutRefusal      fault = "cut before a 422 arrives"
	killMidway      fault = "kill in the middle of the body"
	killAfter       fault = "kill after the server has queued it"
	answer429       fault = "429"
	answer503       fault = "503, not queued"
	answer503After  fault = "503, though the server has queued it"
)

var everyFault = []fault{
	cutBefore, cutMidway, cutAfterQueuing, cutRefusal, killMidway, killAfter, answer429, answer503, answer503After,
}

// retryAfter is the least that the header can ask for, and well over a client's first backoff.
const retryAfter = time.Second

// gateOptions say what a gate does to the requests.
type gateOptions struct {
	// faults happen in an order that the seed fixes. Each batch meets the next one, and some the next two.
	faults []fault
	seed   uint64
	// spared is the number of batches that pass before the first fault.
	spared int
	// stayDown leaves a killed server dead.
	stayDown bool
	// stripKey plants a bug: the server gets no Idempotency-Key.
	stripKey bool
}

// A gate stands between a driver and the server, and injects faults into requests of writes. It decides at the level
// of HTTP, and sends each request on through the shared TCP proxy, which makes the cuts at exact bytes. Whenever the
// server's side of a connection breaks, so does the driver's.
//
// No clock drives it. A fault waits for a request that it can happen to, and a killed server is started again once a
// retry has found it down.
type gate struct {
	URL string
	// killed is closed at the first kill.
	killed chan struct{}

	t       *testing.T
	options gateOptions
	server  *harness.Server
	proxy   *proxy.Proxy
	// output is the file that the driver prints to.
	output string

	// mu is held throughout a request of writes. It guards the server's process, and the fields below.
	mu       sync.Mutex
	random   *rand.Rand
	upcoming []fault
	// owed holds, for each idempotency key, how many faults its batch has yet to meet.
	owed map[string]int
	// notBefore is when the latest Retry-After ends.
	notBefore time.Time
	history   history
}

// A history is what a gate has done and seen.
type history struct {
	happened []fault
	// unanswered holds the writes that the server queued without the driver learning of it, once for each time.
	unanswered []int
	// printedAtLastTry holds, for each write, the size of the driver's output when the write was last sent.
	printedAtLastTry map[int]int64
}

func startGate(t *testing.T, server *harness.Server, output string, options gateOptions) *gate {
	g := &gate{
		killed: make(chan struct{}), t: t, options: options, server: server, output: output,
		proxy:    &proxy.Proxy{Upstream: server.Addr},
		random:   rand.New(rand.NewPCG(options.seed, 0)),
		upcoming: slices.Clone(options.faults),
		owed:     map[string]int{},
		history:  history{printedAtLastTry: map[int]int64{}},
	}
	g.random.Shuffle(len(g.upcoming), func(i, j int) { g.upcoming[i], g.upcoming[j] = g.upcoming[j], g.upcoming[i] })

	addr, err := g.proxy.Listen()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, g.proxy.Close()) })
	relay := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: addr})
	// On a connection that it has used before, Go's transport would itself repeat a request that has a key.
	relay.Transport = &http.Transport{DisableKeepAlives: true}
	relay.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { hangUp() }

	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/tables/t/writes" {
			g.serveWrites(w, r, relay)
		} else {
			relay.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(front.Close)
	g.URL = front.URL
	return g
}

// hangUp ends the handler, and closes the driver's connection with no answer.
func hangUp() { panic(http.ErrAbortHandler) }

// seen returns the history, once the driver has ended.
func (g *gate) seen() history {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.history
}

func (g *gate) serveWrites(w http.ResponseWriter, r *http.Request, relay http.Handler) {
	g.mu.Lock()
	defer g.mu.Unlock()
	assert.False(g.t, time.Now().Before(g.notBefore), "a retry came sooner than Retry-After")
	if !g.server.Alive() {
		g.restart()
		hangUp()
	}
	key := r.Header.Get("Idempotency-Key")
	next := g.nextFault(key)
	if next == cutBefore {
		g.strike(key)
		hangUp()
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		hangUp()
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	seqs := g.noteTry(body)
	if g.options.stripKey {
		r.Header.Del("Idempotency-Key")
	}

	switch next {
	case answer429:
		g.strike(key)
		g.refuse(w, http.StatusTooManyRequests, `"code": "busy"`)
	case answer503:
		g.strike(key)
		g.refuse(w, http.StatusServiceUnavailable, `"code": "unavailable", "queued": "no"`)
	case answer503After:
		answer := httptest.NewRecorder()
		relay.ServeHTTP(answer, r)
		if answer.Code != http.StatusAccepted {
			replay(w, answer)
			return
		}
		g.strike(key, seqs...)
		g.refuse(w, http.StatusServiceUnavailable, `"code": "unavailable", "queued": "unknown"`)
	case cutMidway, killMidway:
		defer g.cutAt(proxy.Request(middleLine(body)), key, nil)()
		relay.ServeHTTP(w, r)
	case cutAfterQueuing, killAfter:
		defer g.cutAt(proxy.Answer("HTTP/1.1 202"), key, seqs)()
		relay.ServeHTTP(w, r)
	case cutRefusal:
		defer g.cutAt(proxy.Answer("HTTP/1.1 422"), key, nil)()
		relay.ServeHTTP(w, r)
	default:
		relay.ServeHTTP(w, r)
	}
}

// nextFault returns the fault that is due for a batch, or "".
func (g *gate) nextFault(key string) fault {
	if _, known := g.owed[key]; !known {
		g.owed[key] = 1 + g.random.IntN(3)/2
		if len(g.owed) <= g.options.spared {
			g.owed[key] = 0
		}
	}
	if g.owed[key] == 0 || len(g.upcoming) == 0 {
		return ""
	}
	return g.upcoming[0]
}

// strike records that the fault that was due has happened, and has hidden the queuing of some writes.
func (g *gate) strike(key string, queued ...int) {
	g.history.happened = append(g.history.happened, g.upcoming[0])
	g.history.unanswered = append(g.history.unanswered, queued...)
	g.upcoming = g.upcoming[1:]
	g.owed[key]--
}

// cutAt cuts the connection if it comes to a step, after a kill if that is the fault that is due.
// Call the result when the request is over. A fault that did not happen stays due.
func (g *gate) cutAt(at proxy.Step, key string, queued []int) (finish func()) {
	due := g.upcoming[0]
	breakpoint := g.proxy.BreakAt(string(due), at)
	ctx, disarm := context.WithCancel(context.Background())
	var cutter sync.WaitGroup
	cutter.Go(func() {
		held, err := breakpoint.Wait(ctx)
		if err != nil {
			return
		}
		if due == killMidway || due == killAfter {
			g.kill()
		}
		g.strike(key, queued...)
		held.Cut()
	})
	return func() {
		disarm()
		cutter.Wait()
	}
}

func (g *gate) kill() {
	g.server.Kill()
	select {
	case <-g.killed:
	default:
		close(g.killed)
	}
}

func (g *gate) restart() {
	if !g.options.stayDown {
		assert.NoError(g.t, g.server.Start(g.t.Context()))
	}
}

// noteTry records that a body's writes are being sent, and returns their numbers.
func (g *gate) noteTry(body []byte) (seqs []int) {
	printed, err := os.Stat(g.output)
	if !assert.NoError(g.t, err) {
		return nil
	}
	for line := range bytes.Lines(body) {
		seq := int(gjson.GetBytes(line, "seqs.0").Int())
		g.history.printedAtLastTry[seq] = printed.Size()
		seqs = append(seqs, seq)
	}
	return seqs
}

func (g *gate) refuse(w http.ResponseWriter, status int, fields string) {
	g.notBefore = time.Now().Add(retryAfter)
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Retry-After", fmt.Sprint(retryAfter.Seconds()))
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, `{"status": %d, "title": %q, "detail": "Try again.", %s}`, status, http.StatusText(status), fields)
}

// replay passes on an answer that was held back.
func replay(w http.ResponseWriter, answer *httptest.ResponseRecorder) {
	w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

// middleLine returns the write in the middle of a body. A cut before it leaves the server with well-formed NDJSON,
// which it must not take for the whole.
func middleLine(body []byte) string {
	lines := slices.Collect(bytes.Lines(body))
	return string(lines[len(lines)/2])
}
