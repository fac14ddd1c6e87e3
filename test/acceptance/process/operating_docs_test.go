package process

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
	"mergeq/test/testenv"
	"mergeq/test/walkthrough"
)

// followSection runs the console blocks under one heading of a how-to page, in dir and against the server at url.
func followSection(t *testing.T, page, heading, dir, url string) {
	t.Helper()
	testenv.Program(t, "curl")
	_, section := walkthrough.Section(t, "../../../docs/how-to/"+page, heading)
	shell := walkthrough.Shell{Addresses: strings.NewReplacer("localhost:8080", url), Dir: dir}
	require.Positive(t, shell.Follow(t, section), "%s has no commands under %q", page, heading)
}

func TestOperatorsHowTos(t *testing.T) {
	headings := map[string]string{
		"deploy.md":       "Check that it is ready",
		"monitor.md":      "Prometheus",
		"back-up.md":      "Erase a user's data",
		"troubleshoot.md": "Rows are not changing",
	}
	followAll := func(t *testing.T, s *server) {
		for page, heading := range headings {
			t.Run(page, func(t *testing.T) { followSection(t, page, heading, s.dir, s.URL) })
		}
	}
	t.Run("defaults", func(t *testing.T) { followAll(t, serve(t, nil)) })
	t.Run(apptest.Full.Name, func(t *testing.T) { followAll(t, serve(t, apptest.Full.Environ(t))) })
}

func TestTokensHowTo(t *testing.T) {
	_, section := walkthrough.Section(t, "../../../docs/how-to/secure.md", "Tokens")
	dir := t.TempDir()
	shell := walkthrough.Shell{Addresses: strings.NewReplacer("mergeq ", program(t)+" "), Dir: dir}
	for _, line := range regexp.MustCompile(`mergeq token .*`).FindAllString(section, -1) {
		shell.Output(t, line)
	}
	s := serve(t, nil, "--tokens-file", filepath.Join(dir, "tokens"))
	followSection(t, "secure.md", "Tokens", dir, s.URL)
}

func TestTheServerReferenceListsEveryFlag(t *testing.T) {
	help, err := command(t, "serve", "--help").Output()
	require.NoError(t, err)
	page, err := os.ReadFile("../../../docs/reference/server.md")
	require.NoError(t, err)

	flags := regexp.MustCompile(`(?m)^ +(--[a-z-]+)`).FindAllStringSubmatch(string(help), -1)
	require.NotEmpty(t, flags)
	for _, flag := range flags {
		assert.Regexp(t, "(?m)^\\|[^|]*`"+flag[1]+"`", string(page))
	}
}
