package senders

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/test/apptest"
)

func startCloudEvents(t *testing.T, stack apptest.Stack) *recipe {
	return setup{heading: "CloudEvents", python: python(t)}.start(t, stack)
}

func TestCloudEventsRecipe(t *testing.T) {
	eachStack(t, func(t *testing.T, stack apptest.Stack) { startCloudEvents(t, stack).follow() })
}

func TestCloudEventsAreTheSameInBothModes(t *testing.T) {
	const valid = 8
	r := startCloudEvents(t, apptest.Embedded)
	answers := r.runTestdata("python", "send_cloudevents.py", r.server.URL+"/v1/streams/llm/writes")
	assert.Equal(t, strings.Repeat("202\n", 2*valid)+strings.Repeat("422 tokens\n", 2), answers)

	records := strings.Split(strings.TrimSpace(r.records("llm")), "\n")
	require.Len(t, records, 2*valid)
	for i := 0; i < len(records); i += 2 {
		structured, binary := gjson.Get(records[i], "writes"), gjson.Get(records[i+1], "writes")
		assert.JSONEq(t, structured.Raw, binary.Raw)
	}

	assert.Equal(t, counts{Writes: 2 * valid, Duplicates: valid, Ignored: 4}, r.update("llm"))
	r.assertRows("usage", `[
		{"customer": "acme", "calls": 3, "tokens": 111},
		{"customer": "café \"50%\" a+b", "calls": 1, "tokens": 1000}]`)
}
