package main

import (
	"math"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheSoftLimitYieldsToGOMEMLIMIT(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))

	t.Setenv("GOMEMLIMIT", "off")
	limitMemory()
	assert.EqualValues(t, math.MaxInt64, debug.SetMemoryLimit(-1))

	t.Setenv("GOMEMLIMIT", "")
	limitMemory()
	assert.EqualValues(t, softMemoryLimit, debug.SetMemoryLimit(-1))
}

// numberIn returns the number that a pattern captures in one of the project's files.
func numberIn(t *testing.T, path, pattern string) int {
	t.Helper()
	text, err := os.ReadFile("../../" + path)
	require.NoError(t, err)
	match := regexp.MustCompile(pattern).FindSubmatch(text)
	require.NotNil(t, match, "%s has no %s", path, pattern)
	number, err := strconv.Atoi(string(match[1]))
	require.NoError(t, err)
	return number
}

func TestDeploymentsAgreeWithTheMemoryBound(t *testing.T) {
	const manual = "docs/reference/limits.md"
	boundMiB := numberIn(t, manual, `stays within (\d+) GiB of resident memory`) << 10
	limitMiB := numberIn(t, manual, `set a limit of (\d+) MiB`)
	assert.Greater(t, limitMiB, boundMiB)
	assert.Less(t, softMemoryLimit>>20, boundMiB)
	assert.Equal(t, softMemoryLimit>>20, numberIn(t, manual, `soft memory limit to (\d+) MiB`))
	assert.Equal(t, boundMiB, numberIn(t, "deploy/kubernetes.yaml", `requests: {.*memory: (\d+)Gi}`)<<10)

	for path, pattern := range map[string]string{
		"docker-compose.yml":            `(?m)^    mem_limit: (\d+)m$`,
		"deploy/kubernetes.yaml":        `limits: {memory: (\d+)Mi}`,
		"deploy/package/mergeq.service": `(?m)^MemoryMax=(\d+)M$`,
	} {
		assert.Equal(t, limitMiB, numberIn(t, path, pattern), path)
		text, err := os.ReadFile("../../" + path)
		require.NoError(t, err)
		assert.NotContains(t, string(text), "GOMEMLIMIT", "%s would override the server's own limit", path)
	}
}
