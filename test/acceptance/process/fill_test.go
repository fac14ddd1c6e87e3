package process

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/test/apptest"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

func TestAFillOutlastsAKill(t *testing.T) {
	t.Run("embedded", func(t *testing.T) { killDuringAFill(t, nil) })
	t.Run("kafka+redis+postgres", func(t *testing.T) { killDuringAFill(t, apptest.Full.Environ(t)) })
	testenv.EachFlavor(t, func(t *testing.T, flavor harness.Flavor) {
		killDuringAFill(t, []string{"MERGEQ_DATABASE=" + testenv.FlavorDatabase(t, flavor)})
	})
}

func killDuringAFill(t *testing.T, env []string) {
	const totals = `{"stream": "s", "key": ["k"], "columns": [
		{"name": "k", "type": "int"}, {"name": "n", "type": "int", "merge": "sum", "at_least": 0}]}`
	s := serve(t, env, "--data-dir", t.TempDir())
	s.call(t, 201, put, "/v1/streams/s", `{"id": "id", "on_invalid": "reject", "partitions": 8, "partition_by": "k"}`)
	s.call(t, 201, put, "/v1/tables/early", totals)
	for request := range 10 {
		// Each request repeats half of the one before, and has some invalid writes.
		var body strings.Builder
		for id := request * 1000; id < (request+2)*1000; id++ {
			fmt.Fprintf(&body, `{"id": %d, "k": %d, "n": %d}`, id, id%97, id%500-1)
		}
		s.call(t, 202, post, "/v1/streams/s/writes", body.String())
	}
	s.call(t, 200, post, "/v1/streams/s/update", "")
	s.call(t, 200, post, "/v1/streams/s/rejects/1/retry", `{"id": "corrected", "k": 1, "n": 7}`)
	s.call(t, 201, put, "/v1/tables/late", apptest.With(totals, `"start": "earliest"`))
	s.call(t, 202, post, "/v1/streams/s/writes", `{"id": 5, "k": 5, "n": 9} {"id": "new", "k": 5, "n": 9}`)

	// Every partition is left part filled, and the pause keeps one so wherever the kill falls.
	s.call(t, 200, post, "/v1/streams/s/update?max_records=24", "")
	s.call(t, 200, post, "/v1/streams/s/pause?partition=7", "")
	depth := func() int64 { return gjson.Get(s.call(t, 200, get, "/v1/streams/s/depth", ""), "depth").Int() }
	before := depth()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		api := harness.API{URL: s.URL}
		_, _ = api.Do(t.Context(), post, "/v1/streams/s/update", "") // The kill may cut it off.
	}()
	require.Eventually(t, func() bool { return depth() < before }, harness.Patience, time.Millisecond)
	s.Kill()
	<-ended

	require.NoError(t, s.Start(t.Context()))
	s.call(t, 200, post, "/v1/streams/s/resume", "")
	require.Positive(t, depth())
	s.call(t, 200, post, "/v1/streams/s/update", "")
	assert.Zero(t, depth())
	rows := func(name string) string { return s.call(t, 200, get, "/v1/tables/"+name+"/rows?format=ndjson", "") }
	assert.Equal(t, 97, strings.Count(rows("late"), "\n"))
	assert.Equal(t, rows("early"), rows("late"))
}
