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
	line, err := NewLine(Rights{Scopes: []string{"monitor"}})
	require.NoError(t, err)
	tokens, err := Parse(line)
	require.NoError(t, err)
	assert.True(t, tokens.Find(strings.Fields(line)[0]).Has(Monitor))

	_, err = NewLine(Rights{Scopes: []string{"root"}})
	assert.ErrorContains(t, err, "scopes")
}

func TestOptions(t *testing.T) {
	line, err := NewLine(Rights{Scopes: []string{"write"}, Tables: []string{"a"}, Rate: "5/m", Public: true})
	require.NoError(t, err)
	tokens, err := Parse(line + "\n" + secret + "== write rate,public # rate=1/s")
	require.NoError(t, err)

	token := tokens.Find(strings.Fields(line)[0])
	assert.Equal(t, []any{"5/m", true, true, false}, []any{token.Rate().String(), token.Public(), token.Reaches("a"), token.Reaches("b")})
	plain := tokens.Find(secret + "==")
	assert.Equal(t, []bool{false, false, true}, []bool{plain.HasRate(), plain.Public(), plain.Reaches("public")})

	for _, rest := range []string{
		"write rate=0/s", "write rate=-1", "write rate=1.5/s", "write rate=1/d", "write rate=", "write rate=1 rate=2",
		"write rate=1 a", "write a,rate=1", "rate=1", "write public=no", "write,read public=true", "admin public=true", "write x=" + secret,
	} {
		_, err := Parse(secret + " " + rest)
		require.Error(t, err, rest)
		assert.NotContains(t, err.Error(), secret)
	}
}

func TestATableIsNeverTakenForAnOption(t *testing.T) {
	for _, name := range []string{"public=true", "rate=5/s"} {
		_, err := NewLine(Rights{Scopes: []string{"write"}, Tables: []string{name}})
		assert.ErrorContains(t, err, "the tables must be")
	}
}
