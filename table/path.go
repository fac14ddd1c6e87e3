package table

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// QueuedAt is the "from" of a column that takes the time at which its record was appended.
const QueuedAt = "$queued_at"

// maxPathBytes is the length of the longest path.
const maxPathBytes = 1024

// A path is the steps from a write to a value inside it. A step is the name of a member,
// and if it is a number it also indexes an array.
type path []string

// jsonPathSyntax matches what JSONPath would write. Taken as names, it would quietly lead nowhere.
var jsonPathSyntax = regexp.MustCompile(`^\$\.|\[\d+]`)

// parsePath reads names joined by dots, or a JSON Pointer. Its error has the form "is not …".
func parsePath(text string) (path, error) {
	var steps path
	switch {
	case len(text) > maxPathBytes:
		return nil, fmt.Errorf("is longer than %d bytes", maxPathBytes)
	case text == QueuedAt:
		return nil, errors.New(`is not in the write: only a column's "from" can take it`)
	case strings.HasPrefix(text, "/"):
		if !jsontext.Pointer(text).IsValid() {
			return nil, errors.New(`is not a JSON Pointer: write "~0" for "~", and "~1" for "/"`)
		}
		for step := range jsontext.Pointer(text).Tokens() {
			steps = append(steps, step)
		}
	case strings.Contains("."+text+".", "..") || jsonPathSyntax.MatchString(text):
		return nil, errors.New(`is not a path: join names by dots, as in "items.0.price", or write a JSON Pointer, as in "/a.b/c"`)
	default:
		steps = strings.Split(text, ".")
	}
	if len(steps) > MaxNesting {
		return nil, fmt.Errorf("has more than %d steps", MaxNesting)
	}
	return steps, nil
}

// checkPath is parsePath with a DefinitionError, in which what names the field that holds the path.
func checkPath(what, text string) (path, error) {
	steps, err := parsePath(text)
	if err != nil {
		return nil, Unfit("%s: %v", what, aboutValue(text, err))
	}
	return steps, nil
}

// A pathTrie holds paths by their common beginnings, so that one pass over a write finds the values
// of them all. A path is known by the index of its last node. Node 0 is the write itself.
type pathTrie struct{ nodes []pathNode }

type pathNode struct {
	step     string
	children []int
	// byStep indexes the children of a node that has too many to search.
	byStep map[string]int
}

// maxSearchedChildren is about where a map becomes faster than comparing names.
const maxSearchedChildren = 12

func newPathTrie() *pathTrie { return &pathTrie{nodes: make([]pathNode, 1)} }

// add returns the node of a path. Equal paths share one.
func (t *pathTrie) add(steps path) int {
	node := 0
	for _, step := range steps {
		child := t.child(node, step)
		if child == None {
			child = t.addChild(node, step)
		}
		node = child
	}
	return node
}

func (t *pathTrie) addChild(node int, step string) int {
	child := len(t.nodes)
	t.nodes = append(t.nodes, pathNode{step: step})
	parent := &t.nodes[node]
	parent.children = append(parent.children, child)
	if len(parent.children) > maxSearchedChildren {
		if parent.byStep == nil {
			parent.byStep = map[string]int{}
		}
		for _, unindexed := range parent.children[len(parent.byStep):] {
			parent.byStep[t.nodes[unindexed].step] = unindexed
		}
	}
	return child
}

// child returns the node that is one step from another, or None.
func (t *pathTrie) child(node int, step string) int {
	parent := &t.nodes[node]
	if parent.byStep != nil {
		if child, ok := parent.byStep[step]; ok {
			return child
		}
		return None
	}
	for _, child := range parent.children {
		if t.nodes[child].step == step {
			return child
		}
	}
	return None
}

// repeated stands for the value of a path on which a name occurs twice. It is not JSON, so no value equals it.
// Parsers disagree on which of the two counts, so the write is invalid for whatever reads that path.
const repeated = "twice"

// A pathReader finds the values of a trie's paths in JSON that a scanner has already validated.
// So it only looks for the ends of values, and passes over what no path reads without decoding it.
type pathReader struct {
	trie *pathTrie
	// values holds, for each node, its JSON in the last text, or "" if the path led nowhere, or repeated.
	values []string
	// unknown is the first top-level name in the last text that begins no path, as JSON, or "".
	unknown string

	text string
	// step holds a name without its escapes, or an index as digits.
	step []byte
}

func newPathReader(trie *pathTrie) pathReader {
	return pathReader{trie: trie, values: make([]string, len(trie.nodes))}
}

// read finds the paths in a well-formed JSON object.
func (r *pathReader) read(object string) {
	r.reset()
	r.text = object
	r.readObject(0, 0)
}

// reset forgets the last text.
func (r *pathReader) reset() {
	clear(r.values)
	r.unknown = ""
	r.text = ""
}

// readValue reads the value that starts at i into a node, which may be None. Like all
// the functions below, it returns the index that follows what it has read.
func (r *pathReader) readValue(node, i int) int {
	if node == None {
		return skipValue(r.text, i)
	}
	if r.values[node] != "" {
		r.markRepeated(node)
		return skipValue(r.text, i)
	}
	var end int
	hasChildren := len(r.trie.nodes[node].children) > 0
	switch {
	case hasChildren && r.text[i] == '{':
		end = r.readObject(node, i)
	case hasChildren && r.text[i] == '[':
		end = r.readArray(node, i)
	default:
		end = skipValue(r.text, i)
	}
	r.values[node] = r.text[i:end]
	return end
}

func (r *pathReader) readObject(node, i int) int {
	text := r.text
	for i = skipSeparators(text, i+1); text[i] != '}'; i = skipSeparators(text, i) {
		end, escaped := skipString(text, i)
		step := text[i+1 : end-1]
		if escaped {
			r.step, _ = jsontext.AppendUnquote(r.step[:0], text[i:end]) // The scanner has validated it.
			step = view(r.step)
		}
		child := r.trie.child(node, step)
		if child == None && node == 0 && r.unknown == "" {
			r.unknown = text[i:end]
		}
		i = r.readValue(child, skipSeparators(text, end))
	}
	return i + 1
}

func (r *pathReader) readArray(node, i int) int {
	var index int64
	for i = skipSeparators(r.text, i+1); r.text[i] != ']'; i = skipSeparators(r.text, i) {
		r.step = strconv.AppendInt(r.step[:0], index, 10)
		i = r.readValue(r.trie.child(node, view(r.step)), i)
		index++
	}
	return i + 1
}

func (r *pathReader) markRepeated(node int) {
	if r.values[node] == repeated {
		return // So are all the nodes below it.
	}
	r.values[node] = repeated
	for _, child := range r.trie.nodes[node].children {
		r.markRepeated(child)
	}
}

// isSeparator reports whether a byte outside a string is white space, a comma or a colon.
func isSeparator(b byte) bool { return b <= ' ' || b == ',' || b == ':' }

func skipSeparators(text string, i int) int {
	for isSeparator(text[i]) {
		i++
	}
	return i
}

func skipString(text string, i int) (end int, escaped bool) {
	for i++; text[i] != '"'; i++ {
		if text[i] == '\\' {
			escaped = true
			i++
		}
	}
	return i + 1, escaped
}

// skipValue passes over a value inside an object or an array.
func skipValue(text string, i int) int {
	switch text[i] {
	case '"':
		end, _ := skipString(text, i)
		return end
	case '{', '[':
		return skipNested(text, i)
	}
	for !isSeparator(text[i]) && text[i] != '}' && text[i] != ']' {
		i++
	}
	return i
}

// skipNested passes over an object or an array.
func skipNested(text string, i int) int {
	depth := 0
	for {
		switch text[i] {
		case '"':
			i, _ = skipString(text, i)
			continue
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
		i++
	}
}
