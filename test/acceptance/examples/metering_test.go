package examples

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/test/apptest"
	"mergeq/test/harness"
	"mergeq/test/testenv"
	"mergeq/test/walkthrough"
)

const meteringDir = "../../../examples/metering"

func TestMain(m *testing.M) {
	if err := testenv.RunWithMergeq(m, harness.TestBuild); err != nil {
		log.Fatal(err)
	}
}

// serve starts mergeq on an address that it keeps across restarts.
func serve(t *testing.T, env ...string) *harness.Server {
	addr, err := harness.FreeAddr()
	require.NoError(t, err)
	server, err := harness.NewServer(harness.ServerOptions{Program: testenv.Mergeq(t), Dir: t.TempDir(), Addr: addr, Env: env})
	require.NoError(t, err)
	t.Cleanup(func() { server.Kill() })
	require.NoError(t, server.Start(t.Context()))
	return server
}

// eachStack runs a test with a new server on the embedded stack, and on Kafka, Redis and PostgreSQL.
func eachStack(t *testing.T, test func(*testing.T, *harness.Server)) {
	for _, stack := range []apptest.Stack{apptest.Embedded, apptest.Full} {
		t.Run(stack.Name, func(t *testing.T) { test(t, serve(t, stack.Environ(t)...)) })
	}
}

// metering is the application, running under uvicorn.
type metering struct {
	*harness.Process
	harness.API
	t *testing.T
}

func launchMetering(t *testing.T, serverURL string, env ...string) *harness.Process {
	requirements, err := os.ReadFile(meteringDir + "/requirements.txt")
	require.NoError(t, err)
	python := testenv.PythonClient(t, strings.Fields(string(requirements))...)
	// -B keeps compiled files out of the checkout.
	cmd := exec.CommandContext(t.Context(), python, "-B", "-m", "uvicorn", "app:app", "--port", "0")
	cmd.Dir = meteringDir
	cmd.Env = harness.Environ(append(env, "MERGEQ_SERVER="+serverURL)...)
	return testenv.Start(t, cmd)
}

func startMetering(t *testing.T, serverURL string, env ...string) *metering {
	app := &metering{Process: launchMetering(t, serverURL, env...), t: t}
	match, err := app.AwaitLog(t.Context(), regexp.MustCompile(`running on (http://\S+)`))
	require.NoError(t, err)
	app.URL = match[1]
	return app
}

// tryCall has the small model complete a prompt, at two tokens a word.
func (m *metering) tryCall(customer, requestID, prompt string) (harness.Reply, error) {
	body := fmt.Sprintf(`{"model": "small", "prompt": %q}`, prompt)
	return m.Do(m.t.Context(), http.MethodPost, "/customers/"+customer+"/completions", body,
		"Content-Type", "application/json", "Request-Id", requestID)
}

// call is tryCall, and requires a status.
func (m *metering) call(status int, customer, requestID, prompt string) harness.Reply {
	m.t.Helper()
	reply, err := m.tryCall(customer, requestID, prompt)
	require.NoError(m.t, err)
	require.Equal(m.t, status, reply.Status, "%s\n%s", reply.Body, m.LogTail())
	return reply
}

// bill asks for a bill, and requires a status.
func (m *metering) bill(status int, customer, month string) string {
	m.t.Helper()
	reply, err := m.Do(m.t.Context(), http.MethodGet, "/customers/"+customer+"/bills/"+month, "")
	require.NoError(m.t, err)
	require.Equal(m.t, status, reply.Status, "%s\n%s", reply.Body, m.LogTail())
	return reply.Body
}

// assertBilled checks this month's bill, which has only the small model.
func (m *metering) assertBilled(customer string, calls, tokens int, cost string) {
	m.t.Helper()
	want := fmt.Sprintf(`{"lines": [{"model": "small", "calls": %d, "tokens": %d, "cost": %q}], "total": %[3]q}`, calls, tokens, cost)
	assert.JSONEq(m.t, want, m.bill(200, customer, thisMonth()))
}

func thisMonth() string { return time.Now().UTC().Format("2006-01") }

func TestMeteringReadme(t *testing.T) {
	testenv.Program(t, "curl")
	eachStack(t, func(t *testing.T, server *harness.Server) {
		app := startMetering(t, server.URL)
		addresses := strings.NewReplacer("localhost:8000", app.URL, "localhost:8080", server.URL)
		walkthrough.Shell{Addresses: addresses}.Run(t, meteringDir+"/README.md")
	})
}

func TestMeteringQuotaAndBill(t *testing.T) {
	eachStack(t, func(t *testing.T, server *harness.Server) {
		app := startMetering(t, server.URL)

		// The quota is 10 tokens. A retry that counted would use it up too early.
		app.call(200, "trial", "1", "one two three")
		app.call(200, "trial", "1", "one two three")
		app.call(200, "trial", "2", "four five")
		app.call(429, "trial", "3", "six")
		stored, err := server.Call(t.Context(), http.MethodGet, "/v1/tables/monthly_usage/rows", nil)
		require.NoError(t, err)
		require.JSONEq(t, `[]`, stored.Get("rows").Raw, "no update has run")
		app.assertBilled("trial", 2, 10, "0.0010")
		app.call(429, "trial", "3", "six")

		// Neither another customer's identical call nor a used id cancels a call.
		app.call(200, "acme", "1", "one two three")
		app.call(200, "acme", "1", "another prompt")
		app.assertBilled("acme", 2, 10, "0.0010")

		// Each of 50 calls races with its own retry.
		var callers errgroup.Group
		for i := range 100 {
			callers.Go(func() error {
				reply, err := app.tryCall("acme", strconv.Itoa(i/2), "three more words")
				assert.Equal(t, 200, reply.Status, reply.Body)
				return err
			})
		}
		require.NoError(t, callers.Wait())
		app.assertBilled("acme", 52, 310, "0.0310")
	})
}

func TestMeteringRefusals(t *testing.T) {
	app := startMetering(t, serve(t).URL)
	app.call(404, "nobody", "1", "hello")
	app.call(422, "acme", "", "hello")
	app.call(422, "acme", strings.Repeat("x", 2000), "hello")
	// The answer must not quote these prompts, which cannot be written as JSON in UTF-8.
	for _, prompt := range []string{`"\ud800"`, `NaN`, `{"\ud800": 1}`} {
		reply, err := app.Do(t.Context(), http.MethodPost, "/customers/acme/completions", `{"model": "small", "prompt": `+prompt+`}`,
			"Content-Type", "application/json", "Request-Id", "1")
		require.NoError(t, err)
		assert.Equal(t, 422, reply.Status, prompt)
		assert.Contains(t, reply.Body, "prompt")
	}
	app.call(200, "acme", "1", "hello")
	app.assertBilled("acme", 1, 2, "0.0002")

	app.bill(404, "nobody", thisMonth())
	for _, month := range []string{"2027-13", "0000-01", "2027-01-01", "january"} {
		app.bill(422, "acme", month)
	}
	assert.JSONEq(t, `{"lines": [], "total": "0"}`, app.bill(200, "acme", "2020-02"))
}

func TestMeteringShowsNoPartialBill(t *testing.T) {
	server := serve(t)
	app := startMetering(t, server.URL)
	_, err := server.Call(t.Context(), http.MethodPost, "/v1/streams/calls/pause", nil)
	require.NoError(t, err)
	app.call(200, "trial", "1", "a b c d e")
	app.call(429, "trial", "2", "f")
	app.bill(503, "trial", thisMonth())

	_, err = server.Call(t.Context(), http.MethodPost, "/v1/streams/calls/resume", nil)
	require.NoError(t, err)
	app.assertBilled("trial", 1, 10, "0.0010")
}

func TestMeteringWithAToken(t *testing.T) {
	const secret = "a-secret-that-only-the-metering-test-uses"
	server := serve(t, "MERGEQ_TOKENS="+secret+" admin")
	app := startMetering(t, server.URL, "MERGEQ_TOKEN="+secret)
	app.call(200, "acme", "1", "hello")
	app.assertBilled("acme", 1, 2, "0.0002")
}

func TestMeteringThroughAnOutage(t *testing.T) {
	eachStack(t, func(t *testing.T, server *harness.Server) {
		app := startMetering(t, server.URL)
		app.call(200, "acme", "1", "before")
		server.Kill()

		assert.NotEmpty(t, app.call(503, "acme", "2", "during").Header.Get("Retry-After"))
		app.bill(503, "acme", thisMonth())
		second := launchMetering(t, server.URL)
		require.Error(t, second.Wait())
		assert.Contains(t, second.Log(), "Application startup failed")

		require.NoError(t, server.Start(t.Context()))
		app.call(200, "acme", "2", "during")

		// What was answered is billed after a crash, and declaring again changes nothing.
		app.Kill()
		app = startMetering(t, server.URL)
		app.call(200, "acme", "1", "before")
		app.assertBilled("acme", 2, 4, "0.0004")
	})
}

// refuseWrites returns the URL of a proxy to a server, which answers writes with a 503 while refusing is set.
func refuseWrites(t *testing.T, serverURL string, refusing *atomic.Bool) string {
	target, err := url.Parse(serverURL)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refusing.Load() && strings.HasSuffix(r.URL.Path, "/writes") {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestMeteringWaitsForItsWriteAndFlushesAtShutdown(t *testing.T) {
	server := serve(t)
	var refusing atomic.Bool
	refusing.Store(true)
	app := startMetering(t, refuseWrites(t, server.URL, &refusing))
	app.call(503, "acme", "1", "not durable yet")

	// After its shutdown, uvicorn dies of this signal, so the client's flush at exit cannot stand in for the application's.
	require.NoError(t, app.Signal(syscall.SIGTERM))
	_, err := app.AwaitLog(t.Context(), regexp.MustCompile("Waiting for application shutdown"))
	require.NoError(t, err)
	refusing.Store(false)
	_, err = app.AwaitLog(t.Context(), regexp.MustCompile("Application shutdown complete"))
	require.NoError(t, err)

	app = startMetering(t, server.URL)
	app.assertBilled("acme", 1, 6, "0.0006")
	app.call(200, "acme", "1", "not durable yet")
	app.assertBilled("acme", 1, 6, "0.0006")
}
