package process

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mergeq/test/apptest"
	"mergeq/test/testenv"
	"mergeq/test/walkthrough"
)

// walk follows a page in an empty folder, where both curl and the mergeq command reach the server at url.
func walk(t *testing.T, page, url string) {
	path := filepath.Dir(testenv.Mergeq(t)) + string(os.PathListSeparator) + os.Getenv("PATH")
	shell := walkthrough.Shell{
		Addresses: strings.NewReplacer("localhost:8080", url),
		Dir:       t.TempDir(),
		Env:       []string{"PATH=" + path, "MERGEQ_SERVER=" + url},
	}
	shell.Run(t, "../../../"+page)
}

func TestWalkThroughs(t *testing.T) {
	testenv.Program(t, "curl")
	pages := []string{
		"README.md",
		"docs/tutorial.md",
		"docs/how-to/roll-up-events.md",
		"docs/how-to/rejects.md",
		"docs/how-to/change-a-table.md",
		"docs/how-to/files.md",
		"docs/how-to/replay-and-skip.md",
		"docs/how-to/schedule-updates.md",
	}
	for _, page := range pages {
		t.Run(page, func(t *testing.T) {
			t.Run("defaults", func(t *testing.T) { walk(t, page, serve(t, nil).URL) })
			t.Run(apptest.Full.Name, func(t *testing.T) { walk(t, page, serve(t, apptest.Full.Environ(t)).URL) })
		})
	}
}
