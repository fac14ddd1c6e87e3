package terminal_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/cli/terminal"
)

func TestClean(t *testing.T) {
	assert.Equal(t, `\u001b[2J\u009b\u007f\u202e\u000d\n\té`+"\ufffd", terminal.Clean("\x1b[2J\u009b\x7f\u202e\r\n\té\x9b"))
}

func TestTableAlignsWideCharacters(t *testing.T) {
	table := terminal.Table{{"CITY", "N", ""}}
	table.Add("東京都", 1, "")
	table.Add("Köln", 22, "")
	var out strings.Builder
	require.NoError(t, table.Print(&out))
	assert.Equal(t, "CITY    N\n東京都  1\nKöln    22\n", out.String())
}
