package process

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	// A step is a command with its indented lines, and then its output.
	step = regexp.MustCompile(`(?m)^\$ (.*\n(?: .*\n)*)((?:[^$].*\n)*)`)
)

// walk runs a page's commands, and compares what they print. "…" stands for anything.
func walk(t *testing.T, page, url string) {
	text, err := os.ReadFile("../../../" + page)
	require.NoError(t, err)
	steps := 0
	for _, block := range consoleBlock.FindAllStringSubmatch(string(text), -1) {
		for _, s := range step.FindAllStringSubmatch(block[1], -1) {
			output, err := exec.CommandContext(t.Context(), "sh", "-ec", strings.ReplaceAll(s[1], "localhost:8080", url)).Output()
			require.NoError(t, err, s[1])
			assert.Regexp(t, "^"+strings.ReplaceAll(regexp.QuoteMeta(s[2]), "…", ".*")+"$", string(output), s[1])
			steps++
		}
	}
	require.GreaterOrEqual(t, steps, 5, page)
}

func TestWalkThroughs(t *testing.T) {
	testenv.Program(t, "curl")
	for _, page := range []string{"README.md", "docs/offsets.md", "docs/streams.md"} {
		t.Run(page, func(t *testing.T) {
			t.Run("defaults", func(t *testing.T) { walk(t, page, serve(t, nil).URL) })
			t.Run(apptest.Full.Name, func(t *testing.T) { walk(t, page, serve(t, fullStack(t)).URL) })
		})
	}
}
