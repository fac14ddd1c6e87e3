package table

import (
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"
)

// valueAt is the reference for a pathReader. It follows one path, a step at a time, with the library's parser.
func valueAt(raw string, steps path) string {
	for _, step := range steps {
		var found []string
		switch raw[0] {
		case '{':
			for name, value := range Members(raw) {
				if name == step {
					found = append(found, value)
				}
			}
		case '[':
			index := 0
			for item := range Items(raw) {
				if strconv.Itoa(index) == step {
					found = append(found, item)
				}
				index++
			}
		}
		if len(found) == 0 {
			return ""
		}
		if len(found) > 1 {
			return repeated
		}
		raw = found[0]
	}
	return raw
}

// FuzzPathReader reads a list of paths, which spaces separate, in one pass and then one by one.
func FuzzPathReader(f *testing.F) {
	f.Add(`{"a": {"b": [1, {"c": "x"}], "0": null}, "d": -1.5e3}`, "a a.b a.b.1.c a.0 a.b.2 a.b.01 d d.e")
	f.Add(`{"skip": ["}", "\"]", {"a": 1}, "\\"], "\u0061": true, "a.b": 2, "~/": 3, "": 4}`, "a /a.b /~0~1 /")
	f.Add("{ \"a\" :\t{ \"b\" : 1 , \"b\" : 2 , \"c\" : [ ] } ,\r\n\"d\" : { \"e\" : 1 } , \"d\" : 0 }", "a a.b a.c a.c.0 d.e d.f")
	f.Add(`{"n":[0,1,2,3,4,5,6,7,8,9,10,11,12,13]}`, "n.0 n.1 n.2 n.3 n.4 n.5 n.6 n.7 n.8 n.9 n.10 n.11 n.12 n.13 n.14")
	f.Fuzz(func(t *testing.T, text, list string) {
		text = strings.Trim(text, " \t\r\n")
		if !strings.HasPrefix(text, "{") || !jsontext.Value(text).IsValid(allowDuplicates) {
			return
		}
		trie := newPathTrie()
		paths := map[int]path{}
		for name := range strings.FieldsSeq(list) {
			if steps, err := parsePath(name); err == nil {
				paths[trie.add(steps)] = steps
			}
		}
		reader := newPathReader(trie)
		reader.read(`{"a": {"b": "left from an earlier write"}}`)
		reader.read(text)
		for node, steps := range paths {
			require.Equal(t, valueAt(text, steps), reader.values[node], "%q", steps)
		}
	})
}

func TestCanonicalValues(t *testing.T) {
	classes := []string{
		`1 1.0 10e-1 0.1E+1 0.0010e3`, `10 1e1 10.00`, `0 -0 0.0 0e7`, `-1 -1.0`, `1.05 105e-2`, `0.5 5e-1`, `15`, `1.5`,
		`9007199254740993`, `9007199254740992`, `1e99999999999`, `1e99999999998`, `"1" "\u0031"`, `"1e0"`, `true`, `"true"`, `null`, `""`,
	}
	seen := map[string]string{}
	for _, class := range classes {
		spellings := strings.Fields(class)
		canonical := string(appendCanonical(nil, spellings[0]))
		for _, other := range spellings[1:] {
			require.Equal(t, canonical, string(appendCanonical(nil, other)), other)
		}
		require.NotContains(t, seen, canonical, class)
		seen[canonical] = class
	}
}
