package senders

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

func startSegment(t *testing.T, stack apptest.Stack, edits ...string) *recipe {
	r := setup{heading: "Segment", python: python(t), edits: edits}.start(t, stack)
	require.Contains(t, r.file("send.py"), `host="`+r.server.URL+"/", "without a host, the SDK would call Segment itself")
	return r
}

// assertSegmentRecipeLanded checks that the messages of the recipe's program were each queued once.
func assertSegmentRecipeLanded(t *testing.T, r *recipe) {
	assert.Equal(t, counts{Writes: 4, Duplicates: 1}, r.update("app"))
	r.assertRows("customers", `[{"customer": "ann", "plan": "pro"}]`)
	r.assertRows("sales", `[{"customer": "ann", "orders": 2, "cents": 1150}]`)
}

func TestSegmentRecipe(t *testing.T) {
	eachStack(t, func(t *testing.T, stack apptest.Stack) { startSegment(t, stack).follow() })
}

func TestSegmentMessagesOfEveryKind(t *testing.T) {
	r := startSegment(t, apptest.Embedded)
	r.call(http.MethodPut, "/v1/tables/kinds", `{"stream": "app", "key": ["type"], "columns": [
		{"name": "type", "type": "text"}, {"name": "n", "type": "int", "merge": "count"}]}`)

	// The second run repeats the ids of the first one's 250 orders, and of nothing else.
	host := r.server.URL + "/v1/streams/app"
	assert.Empty(t, r.runTestdata("python", "send_segment.py", host, "plain"))
	assert.Equal(t, counts{Writes: 256, Rejected: 1}, r.update("app"))
	assert.Empty(t, r.runTestdata("python", "send_segment.py", host, "gzip"))
	assert.Equal(t, counts{Writes: 256, Duplicates: 250, Rejected: 1}, r.update("app"))

	r.assertRows("kinds", `[{"type": "alias", "n": 2}, {"type": "group", "n": 2}, {"type": "identify", "n": 2},
		{"type": "page", "n": 2}, {"type": "screen", "n": 2}, {"type": "track", "n": 250}]`)
	r.assertRows("customers", `[{"customer": "zoë", "plan": "gzip"}]`)
	r.assertRows("sales", `[{"customer": "zoë", "orders": 250, "cents": 31375}]`)

	rejects := r.call(http.MethodGet, "/v1/streams/app/rejects", "").Body
	for _, stored := range []string{r.records("app"), rejects} {
		assert.Contains(t, stored, "a lot")
		assert.NotContains(t, stored, r.token)
		assert.NotContains(t, stored, "writeKey")
	}
}

func TestSegmentRetriesUntilTheServerIsBack(t *testing.T) {
	r := startSegment(t, apptest.Embedded, "gzip=True", "debug=True")
	r.server.Kill()
	sender := r.launch(python(t), "send.py")
	_, err := sender.AwaitLog(t.Context(), regexp.MustCompile("Network error retry"))
	require.NoError(t, err)
	require.NoError(t, r.server.Start(t.Context()))
	require.NoError(t, sender.Wait(), sender.Log())
	assertSegmentRecipeLanded(t, r)
}

func TestSegmentWaitsOutARateLimit(t *testing.T) {
	r := startSegment(t, apptest.Embedded, "--tables app |", "--tables app --rate 1/s |", "gzip=True", "debug=True, upload_size=1")
	assert.Contains(t, r.run("python send.py"), "Rate-limited (status 429)")
	assertSegmentRecipeLanded(t, r)
}
