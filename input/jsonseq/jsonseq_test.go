package jsonseq_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/input/jsonseq"
)

func TestCutsOnlyBetweenWrites(t *testing.T) {
	const text = "{\"a\":\"}\\n{\"}\r\n{\"b\":\n{\"c\":[\n{}]}\n}{}\n[ {\"d\":1}\n,\n{\"e\":2}][]\n{}\n{}"
	const want = `{"a":"}\n{"}{"b":{"c":[{}]}}{}{"d":1}{"e":2}{}{}`
	for size := 1; size <= len(text); size++ {
		var cutter jsonseq.Cutter
		var pending []byte
		var all strings.Builder
		writes := 0
		for at := 0; at < len(text); at += size {
			pending = append(pending, text[at:min(at+size, len(text))]...)
			whole, err := cutter.Cut(pending)
			require.ErrorIs(t, err, jsonseq.ErrIncomplete)
			end, count := jsonseq.Find(pending[:whole], len(text))
			require.Equal(t, whole, end, "a cut fell inside a write")
			all.Write(pending[:whole])
			pending, writes = pending[whole:], writes+count
		}
		assert.Equal(t, 7, writes)
		assert.Equal(t, want, strings.Join(strings.Fields(all.String()), ""))
		assert.Equal(t, strings.Count(text, "\n"), strings.Count(all.String(), "\n"))
	}
}

func TestCutStopsAtFault(t *testing.T) {
	for text, cause := range map[string]string{
		`[{} {}]`:   "a comma or ] is missing",
		`[{},]`:     "comma after the last write",
		`[{},[{}]]`: "is not a JSON object",
		` {},{}`:    "is not a JSON object",
		` {}{"a"}`:  "not valid JSON",
	} {
		whole, err := new(jsonseq.Cutter).Cut([]byte(text))
		assert.Equal(t, 3, whole, text)
		assert.ErrorContains(t, err, cause, text)
	}
}

func TestLineBreaks(t *testing.T) {
	assert.Equal(t, 4, jsonseq.LineBreaks([]byte("a\nb\r\nc\r\rd")))
}
