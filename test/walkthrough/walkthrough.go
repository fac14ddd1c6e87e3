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

// errorPrefix begins what the mergeq command prints when it fails.
const errorPrefix = "mergeq: "

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	// A step is a command with its indented lines, and then its output.
	step = regexp.MustCompile(`(?m)^\$ (.*\n(?: .*\n)*)((?:[^$].*\n)*)`)
)

// Section returns the text of a page before its first "##" heading, and the text under one such heading.
func Section(t *testing.T, page, heading string) (introduction, section string) {
	t.Helper()
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	introduction, _, _ = strings.Cut(string(text), "\n## ")
	_, rest, found := strings.Cut(string(text), "\n## "+heading+"\n")
	require.True(t, found, "%s has no heading %q", page, heading)
	section, _, _ = strings.Cut(rest, "\n## ")
	return introduction, section
}

// A Shell is where a page's commands run.
type Shell struct {
	// Addresses puts the test's own servers in place of those that the commands name.
	Addresses *strings.Replacer
	// Dir and Env are as in exec.Cmd.
	Dir string
	Env []string
}

// Run follows a whole page.
func (s Shell) Run(t *testing.T, page string) {
	t.Helper()
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	steps := s.Follow(t, string(text))
	require.GreaterOrEqual(t, steps, 5, page)
}

// Follow runs the commands of some Markdown in order, and compares what they print with the text, where "…" stands
// for anything. A command must succeed, unless the text shows mergeq's error. It returns the number of commands.
func (s Shell) Follow(t *testing.T, markdown string) (steps int) {
	t.Helper()
	for _, block := range consoleBlock.FindAllStringSubmatch(markdown, -1) {
		for _, match := range step.FindAllStringSubmatch(block[1], -1) {
			command, shown := match[1], match[2]
			// An answer need not end with a newline, which the page cannot show.
			pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSuffix(shown, "\n")), "…", ".*")
			run := s.Output
			if strings.HasPrefix(shown, errorPrefix) {
				run = s.failure
			}
			assert.Regexp(t, "^"+pattern+"$", strings.TrimSuffix(run(t, command), "\n"), command)
			steps++
		}
	}
	return steps
}

// Output runs a command that must succeed, and returns its standard output.
func (s Shell) Output(t *testing.T, command string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := s.command(t, command)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "%s\n%s", command, &stderr)
	return string(output)
}

// failure runs a command that must fail, and returns all that it printed.
func (s Shell) failure(t *testing.T, command string) string {
	t.Helper()
	output, err := s.command(t, command).CombinedOutput()
	require.Error(t, err, "%s\n%s", command, output)
	return string(output)
}

func (s Shell) command(t *testing.T, command string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", s.Addresses.Replace(command))
	cmd.Dir, cmd.Env = s.Dir, s.Env
	return cmd
}
