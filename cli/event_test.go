package cli

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEventsReadAsSentences(t *testing.T) {
	for text, want := range map[string]string{
		`{"kind":"update","writes":1,"rejected":1,"rows":{"inserted":0},"duration_ms":2.2}`: "Processed 1 write in 2 ms: 1 write rejected.",
		`{"kind":"fill","table":"daily","writes":3,"rows":{"inserted":2,"changed":1}}`:      "Filled daily from 3 writes: 2 rows inserted, 1 row changed.",
		`{"kind":"resume","changed":[0,1,2],"paused":[]}`:                                   "Resumed partitions 0, 1 and 2.",
		`{"kind":"pause","paused":[3]}`:                                                     "Left partition 3 paused.",
		`{"kind":"discard","discarded":1}`:                                                  "Discarded 1 reject.",
	} {
		var e event
		require.NoError(t, json.Unmarshal([]byte(text), &e))
		assert.Equal(t, want, e.describe())
	}
}
