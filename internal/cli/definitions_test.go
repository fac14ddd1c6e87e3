package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/internal/cli"
)

func TestAYAMLErrorPointsAtItsLine(t *testing.T) {
	lines := []string{"# one", "# two", "", "name: a", "key: [k] # three", "key: [j]", ""}
	for _, saved := range []struct{ start, ending string }{{"", "\n"}, {"", "\r\n"}, {"\ufeff", "\r\n"}} {
		path := filepath.Join(t.TempDir(), "tables.yaml")
		require.NoError(t, os.WriteFile(path, []byte(saved.start+strings.Join(lines, saved.ending)), 0o600))
		_, err := cli.ReadDefinitions(path)
		require.ErrorContains(t, err, "[6:1]", "%q", saved)
	}
}
