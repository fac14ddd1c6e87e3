package access

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const secret = "0123456789abcdef0123456789abcdef"

func TestSpellingsOfAFile(t *testing.T) {
	for _, text := range []string{
		secret + " read,write a,b",
		"# A comment.\r" + secret + " read,write a,b\r",
		"\ufeff# The importer's.\r\n\r\n  " + secret + "\tRead, write  a, b # until March\r\n",
	} {
		tokens, err := Parse(text)
		require.NoError(t, err)
		token := tokens.Find(secret)
		require.NotNil(t, token)
		assert.Equal(t, []bool{true, true, false, true, false},
			[]bool{token.Has(Read), token.Has(Write), token.Has(Admin), token.Reaches("b"), token.Reaches("c")})
		assert.Nil(t, tokens.Find(strings.ToUpper(secret)))
	}
}

func TestErrorsNameTheLineAndNeverTheSecret(t *testing.T) {
	for text, want := range map[string]string{
		"# none":                                 "no token",
		"\n" + secret:                            "line 2",
		secret[1:] + " read":                     "shorter",
		secret + " " + secret:                    "scopes",
		secret + " read " + secret:               "tables",
		secret + " read\n" + secret + " write\n": "same secret",
	} {
		_, err := Parse(text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), secret[2:])
	}
}

func TestNewLinesParse(t *testing.T) {
	line, err := NewLine([]string{"monitor"}, nil)
	require.NoError(t, err)
	tokens, err := Parse(line)
	require.NoError(t, err)
	assert.True(t, tokens.Find(strings.Fields(line)[0]).Has(Monitor))

	_, err = NewLine([]string{"root"}, nil)
	assert.ErrorContains(t, err, "scopes")
}
