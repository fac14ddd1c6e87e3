package senders

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

func startWinston(t *testing.T, stack apptest.Stack, edits ...string) *recipe {
	version := gjson.Get(readFile(t, "testdata/package.json"), "dependencies.winston").String()
	return setup{heading: "winston", dir: testenv.NodeModules(t, "winston@"+version), edits: edits}.start(t, stack)
}

// The recipe's program prints the transport's warnings, and the page shows that it prints nothing.
func TestWinstonRecipe(t *testing.T) {
	eachStack(t, func(t *testing.T, stack apptest.Stack) { startWinston(t, stack).follow() })
}

func TestWinstonSinglyAndInBatches(t *testing.T) {
	for mode, requests := range map[string]int{"single": 105, "batch": 11} {
		t.Run(mode, func(t *testing.T) {
			r := startWinston(t, apptest.Embedded)
			events := r.runTestdata("node", "send_winston.mjs", r.server.URL+"/v1/streams/logs/writes?status=200", mode)
			assert.Equal(t, strings.Repeat("logged\n", requests), events)
			assert.Equal(t, counts{Writes: 105, Ignored: 1, Rejected: 1}, r.update("logs"))
			r.assertRows("routes", `[
				{"route": "/café", "level": "error", "requests": 3, "slowest_ms": 3000},
				{"route": "/café", "level": "info", "requests": 100, "slowest_ms": 100}]`)
		})
	}
}

func TestWinstonWarnsOfA202(t *testing.T) {
	r := startWinston(t, apptest.Embedded, "?status=200", "")
	assert.Contains(t, r.run("node send.mjs"), "Invalid HTTP Status Code: 202")
	assert.Equal(t, counts{Writes: 3}, r.update("logs"))
}

func TestWinstonDoesNotRetry(t *testing.T) {
	r := startWinston(t, apptest.Embedded)
	r.server.Kill()
	assert.Contains(t, r.run("node send.mjs"), "logs may be lost: connect ECONNREFUSED")
	require.NoError(t, r.server.Start(t.Context()))
	assert.Zero(t, r.update("logs"))
}
