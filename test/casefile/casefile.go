// Package casefile reads the text files of cases that merger's tests and the acceptance tests share.
// The README in each folder of cases lists the commands.
package casefile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Case is a line "== NAME" and the commands that follow it.
type Case struct {
	// Name starts with that of the file.
	Name  string
	Steps []Step
}

// A Step is one command.
type Step struct {
	// Place is the file and the line, for a failure's message.
	Place   string
	Command string
	// Text is the rest of the line, and the indented lines after it.
	Text string
}

// MustFail reports whether the step after step i says how that one fails.
func (c Case) MustFail(i int) bool {
	return i+1 < len(c.Steps) && c.Steps[i+1].Command == "fails"
}

// Read returns the cases of all the .txt files in a folder, which must have some.
func Read(t *testing.T, folder string) []Case {
	paths, err := filepath.Glob(filepath.Join(folder, "*.txt"))
	require.NoError(t, err)
	var cases []Case
	for _, path := range paths {
		cases = append(cases, readFile(t, path)...)
	}
	require.NotEmpty(t, cases, folder)
	return cases
}

func readFile(t *testing.T, path string) []Case {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var cases []Case
	for i, line := range strings.Split(string(text), "\n") {
		command, rest, _ := strings.Cut(line, " ")
		if line == "" || command == "#" {
			continue
		}
		if command == "==" {
			cases = append(cases, Case{Name: strings.TrimSuffix(filepath.Base(path), ".txt") + "/" + rest})
			continue
		}
		place := fmt.Sprintf("%s:%d", path, i+1)
		require.NotEmpty(t, cases, `%s: a line "== NAME" must come first`, place)
		c := &cases[len(cases)-1]
		if strings.HasPrefix(line, " ") {
			require.NotEmpty(t, c.Steps, "%s: an indented line must follow a command", place)
			last := &c.Steps[len(c.Steps)-1]
			last.Text = strings.TrimSpace(last.Text + "\n" + strings.TrimSpace(rest))
			continue
		}
		c.Steps = append(c.Steps, Step{Place: place, Command: command, Text: rest})
	}
	return cases
}
