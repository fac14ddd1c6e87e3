package process

import (
	"strings"
	"testing"

	"mergeq/test/apptest"
	"mergeq/test/testenv"
	"mergeq/test/walkthrough"
)

func walk(t *testing.T, page, url string) {
	walkthrough.Run(t, "../../../"+page, strings.NewReplacer("localhost:8080", url))
}

func TestWalkThroughs(t *testing.T) {
	testenv.Program(t, "curl")
	pages := []string{
		"README.md",
		"docs/tutorial.md",
		"docs/how-to/roll-up-events.md",
		"docs/how-to/rejects.md",
		"docs/how-to/change-a-table.md",
		"docs/offsets.md",
	}
	for _, page := range pages {
		t.Run(page, func(t *testing.T) {
			t.Run("defaults", func(t *testing.T) { walk(t, page, serve(t, nil).URL) })
			t.Run(apptest.Full.Name, func(t *testing.T) { walk(t, page, serve(t, apptest.Full.Environ(t)).URL) })
		})
	}
}
