// Package walkthrough keeps the docs true, by running the commands of a page's console blocks.
package walkthrough

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	// A step is a command with its indented lines, and then its output.
	step = regexp.MustCompile(`(?m)^\$ (.*\n(?: .*\n)*)((?:[^$].*\n)*)`)
)

// Run runs a page's commands in order, and compares what they print with the page, where "…" stands for anything.
// addresses puts the test's own servers in place of those that the commands name.
func Run(t *testing.T, page string, addresses *strings.Replacer) {
	t.Helper()
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	steps := 0
	for _, block := range consoleBlock.FindAllStringSubmatch(string(text), -1) {
		for _, s := range step.FindAllStringSubmatch(block[1], -1) {
			command, shown := s[1], s[2]
			output, err := exec.CommandContext(t.Context(), "sh", "-ec", addresses.Replace(command)).Output()
			require.NoError(t, err, command)
			// An answer need not end with a newline, which the page cannot show.
			pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSuffix(shown, "\n")), "…", ".*")
			assert.Regexp(t, "^"+pattern+"$", strings.TrimSuffix(string(output), "\n"), command)
			steps++
		}
	}
	require.GreaterOrEqual(t, steps, 5, page)
}
