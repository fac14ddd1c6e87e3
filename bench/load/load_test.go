package load_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/bench/load"
)

func TestALimitedRunSendsExactlyTheFirstRequests(t *testing.T) {
	var mutex sync.Mutex
	var received []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mutex.Lock()
		defer mutex.Unlock()
		received = append(received, string(body))
		_, _ = w.Write(body)
	}))
	defer server.Close()

	requests, bodies := numbered(100_000)
	result, err := load.Plan{URL: server.URL, Connections: 8, Limit: 10 * time.Millisecond}.Run(t.Context(), requests)
	require.NoError(t, err)
	require.Less(t, result.Sent, len(requests))
	mutex.Lock()
	defer mutex.Unlock()
	require.ElementsMatch(t, bodies[:result.Sent], received)
}

func TestARefusalFailsTheRun(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "too deep", http.StatusTooManyRequests)
	}))
	defer server.Close()

	requests, _ := numbered(1)
	_, err := load.Plan{URL: server.URL, Connections: 1}.Run(t.Context(), requests)
	require.ErrorContains(t, err, "429 Too Many Requests: too deep")
}

func numbered(n int) (requests []load.Request, bodies []string) {
	for i := range n {
		bodies = append(bodies, strconv.Itoa(i))
		requests = append(requests, load.Request{Path: "/", Body: []byte(bodies[i])})
	}
	return requests, bodies
}
