package client

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// serve returns a client of a server that is closed with the test.
func serve(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &Client{URL: server.URL + "/"}
}

func answering(t *testing.T, status int, body string) *Client {
	return serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

func TestOptionsBecomeParametersUnlessTheyAreZero(t *testing.T) {
	sent := make(chan string, 1)
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		sent <- r.Method + " " + r.RequestURI
		_, _ = io.WriteString(w, "{}")
	})
	sentBy := func(_ any, err error) string {
		require.NoError(t, err)
		return <-sent
	}
	ctx := t.Context()

	assert.Equal(t, "POST /v1/tables/t/update", sentBy(c.Update(ctx, "t", UpdateOptions{})))
	assert.Equal(t, "POST /v1/tables/t/update?dry_run=true&max_records=5&partition=0&partition=2&to=-5m",
		sentBy(c.Update(ctx, "t", UpdateOptions{To: "-5m", Partitions: []int{0, 2}, MaxRecords: 5, DryRun: true})))
	assert.Equal(t, "GET /v1/tables/t/rows?columns=n%2C%22a%2Cb%22", sentBy(c.Rows(ctx, "t", RowQuery{Columns: []string{"n", "a,b"}})))
	assert.Equal(t, "GET /v1/tables/a%2Fb/rows?key=&key=x%26y", sentBy(c.Rows(ctx, "a/b", RowQuery{Key: []string{"", "x&y"}})))
	// To leave out a zero here would discard every reject.
	assert.Equal(t, "DELETE /v1/tables/t/rejects?through=0", sentBy(c.DiscardRejects(ctx, "t", new(int64(0)), nil)))
}

func TestAnAnswerKeepsItsText(t *testing.T) {
	const text = `{"accepted": 2, "offsets": [], "rejected": 0, "of_a_later_release": true}`
	answer, err := answering(t, http.StatusOK, text).Write(t.Context(), "t", nil, WriteOptions{})
	require.NoError(t, err)
	assert.Equal(t, Receipt{Accepted: 2, Offsets: []Place{}, Rejected: new(int64(0))}, answer.Value)
	assert.Equal(t, text, string(answer.JSON))
}

func TestARefusalIsAProblem(t *testing.T) {
	var problem *Problem
	_, err := answering(t, 422, `{"code": "invalid_write", "detail": "no", "index": 0}`).Depths(t.Context())
	require.ErrorAs(t, err, &problem)
	assert.Equal(t, &Problem{Status: 422, Code: ErrorCodeInvalidWrite, Detail: "no", Index: new(0)}, problem)
	assert.False(t, problem.Retryable())

	_, err = answering(t, 502, "<html>a proxy's page</html>").Depths(t.Context())
	require.ErrorAs(t, err, &problem)
	assert.Contains(t, problem.Detail, "answered 502 Bad Gateway")
	assert.True(t, problem.Retryable())
}

func TestAnAnswerThatBreaksOffIsNoAnswer(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, "{")
	})
	_, err := c.Depths(t.Context())
	var lost *NoAnswer
	require.ErrorAs(t, err, &lost)
	assert.False(t, lost.Unsent())
}

func TestARedirectIsNotFollowed(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.NotEqual(t, "/elsewhere", r.URL.Path)
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	})
	_, err := c.Update(t.Context(), "t", UpdateOptions{})
	assert.ErrorContains(t, err, "answered 302 Found")
}

func TestTheTokenIsNeverShown(t *testing.T) {
	faking(t, []reply{unreachable}, func(t *testing.T, f *fake) {
		c := f.client()
		c.URL = "http://user:secret@mergeq.test"
		_, err := c.Depths(t.Context())
		assert.EqualError(t, err, "cannot reach http://mergeq.test (dial: connection refused)")

		var shown strings.Builder
		fmt.Fprintf(&shown, "%v %+v %#v %#v", c, *c, c, *c)
		slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "client", c)
		assert.NotContains(t, shown.String(), "secret")
	})
}
