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
	for _, page := range []string{"README.md", "docs/offsets.md", "docs/streams.md"} {
		t.Run(page, func(t *testing.T) {
			t.Run("defaults", func(t *testing.T) { walk(t, page, serve(t, nil).URL) })
			t.Run(apptest.Full.Name, func(t *testing.T) { walk(t, page, serve(t, apptest.Full.Environ(t)).URL) })
		})
	}
}
