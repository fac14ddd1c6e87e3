package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/cli"
)

func TestAYAMLErrorPointsAtItsLine(t *testing.T) {
	lines := []string{"# one", "# two", "", "name: a", "key: [k] # three", "key: [j]", ""}
	for _, saved := range []struct{ start, ending string }{{"", "\n"}, {"", "\r\n"}, {"\ufeff", "\r\n"}} {
		path := filepath.Join(t.TempDir(), "tables.yaml")
		require.NoError(t, os.WriteFile(path, []byte(saved.start+strings.Join(lines, saved.ending)), 0o600))
		_, err := cli.ReadDefinitions(path, cli.TableKind)
		require.ErrorContains(t, err, "[6:1]", "%q", saved)
	}
}

func readDefinitions(t *testing.T, text string) ([]cli.Definition, error) {
	path := filepath.Join(t.TempDir(), "tables.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return cli.ReadDefinitions(path, cli.TableKind)
}

func TestAKeyThatIsIndentedTooFarIsBlamedOnItsOwnLine(t *testing.T) {
	_, err := readDefinitions(t, "name: a\ncolumns:\n  - name: n\n     merge: sum\n")
	require.ErrorContains(t, err, "[4:")
}

func TestDefinitionsAfterAnEmptyDocumentAreRead(t *testing.T) {
	const start = "name: a\n---\n# name: b\n\n--- # none\n---\nname: c\n"
	definitions, err := readDefinitions(t, start)
	require.NoError(t, err)
	require.Len(t, definitions, 2)
	_, err = readDefinitions(t, start+"name: d\n")
	require.ErrorContains(t, err, "[8:1]")
}

func TestStreamsThatAreNoListAreRefused(t *testing.T) {
	_, err := readDefinitions(t, "streams: {name: s}\ntables: [{name: t}]\n")
	require.ErrorContains(t, err, "must be a list")
}

func TestSavedAnswersAreDefinitions(t *testing.T) {
	for text, want := range map[string]string{
		`{"name": "s", "tables": ["t"]}`:                         "stream s, ",
		`{"name": "s", "tables": []}`:                            "stream s, ",
		`{"name": "site", "tables": [{"name": "t"}]}`:            "table t, ",
		`{"name": "t"} {"name": "s", "tables": ["t"]}`:           "stream s, table t, ",
		`{"streams": []}` + "\n" + `{"tables": [{"name": "t"}]}`: "table t, ",
	} {
		definitions, err := readDefinitions(t, text)
		require.NoError(t, err, text)
		got := ""
		for _, d := range definitions {
			got += string(d.Kind) + " " + d.Name + ", "
		}
		require.Equal(t, want, got, text)
	}
}
