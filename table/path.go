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
	// name is the step that leads here, as a JSON string with its quotes.
	name string
	// children holds the nodes that are one step further, by that step.
	children map[string]int
	// childBits has the stepBit of each child. It rules out most other names without a map lookup.
	childBits uint64
}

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
	t.nodes = append(t.nodes, pathNode{name: string(AppendString(nil, step))})
	parent := &t.nodes[node]
	if parent.children == nil {
		parent.children = map[string]int{}
	}
	parent.children[step] = child
	parent.childBits |= stepBit(step)
	return child
}

// child returns the node that is one step from another, or None.
func (t *pathTrie) child(node int, step string) int {
	parent := &t.nodes[node]
	if parent.childBits&stepBit(step) == 0 {
		return None
	}
	if child, ok := parent.children[step]; ok {
		return child
	}
	return None
}

// stepBit is a very cheap hash of a step.
func stepBit(step string) uint64 { return 1 << ((uint(byteAt(step, 0)) + 7*uint(len(step))) % 64) }

// A nameReader finds the nodes that the members of objects lead to. Senders mostly keep their members in one order,
// so it first tries the node that came next last time, which saves a scan of the name and a map lookup.
type nameReader struct {
	trie *pathTrie
	// guesses has an entry for each node.
	guesses []nameGuesses
	// guess points into guesses, at the node that the next name is expected to lead to.
	guess *int
}

// nameGuesses are what came after a node last time: the child that was first in
// its object, and the sibling that followed it. 0 is no guess.
type nameGuesses struct{ first, next int }

func newNameReader(trie *pathTrie) nameReader {
	return nameReader{trie: trie, guesses: make([]nameGuesses, len(trie.nodes))}
}

// openObject is called before the first name of a node's object.
func (r *nameReader) openObject(node int) { r.guess = &r.guesses[node].first }

// closeMember is called after the value of a member that led to a child.
func (r *nameReader) closeMember(child int) { r.guess = &r.guesses[child].next }

// readName reads the name of the member that starts at i, in a node's object. It returns the name
// as a JSON string, the child that it leads to or None, and the index at which the member's value starts.
func (r *nameReader) readName(node int, text string, i int) (name string, child, valueStart int) {
	child = *r.guess
	name = r.trie.nodes[child].name
	if child == 0 || !strings.HasPrefix(text[i:], name) {
		name = text[i:skipString(text, i)]
		child = r.trie.child(node, Unquote(name))
		if child != None {
			*r.guess = child
		}
	}
	return name, child, skipSeparators(text, i+len(name))
}

// repeated stands for the value of a path on which a name occurs twice. It is not JSON, so no value equals it.
// Parsers disagree on which of the two counts, so the write is invalid for whatever reads that path.
const repeated = "twice"

// A pathReader finds the values of a trie's paths in JSON that a scanner has already validated.
// So it only looks for the ends of values, and passes over what no path reads without decoding it.
type pathReader struct {
	nameReader
	// values holds, for each node, its JSON in the last text, or "" if the path led nowhere, or repeated.
	values []string
	// unknown is the first top-level name in the last text that begins no path, as JSON, or "".
	unknown string

	text string
	// digits holds the index of an item.
	digits []byte
}

func newPathReader(trie *pathTrie) pathReader {
	return pathReader{nameReader: newNameReader(trie), values: make([]string, len(trie.nodes))}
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
	hasChildren := r.trie.nodes[node].children != nil
	switch {
	case hasChildren && byteAt(r.text, i) == '{':
		end = r.readObject(node, i)
	case hasChildren && byteAt(r.text, i) == '[':
		end = r.readArray(node, i)
	default:
		end = skipValue(r.text, i)
	}
	r.values[node] = r.text[i:end]
	return end
}

func (r *pathReader) readObject(node, i int) int {
	text := r.text
	r.openObject(node)
	for i = skipSeparators(text, i+1); byteAt(text, i) == '"'; i = skipSeparators(text, i) {
		name, child, start := r.readName(node, text, i)
		i = r.readValue(child, start)
		if child != None {
			r.closeMember(child)
		} else if node == 0 && r.unknown == "" {
			r.unknown = name
		}
	}
	return min(i+1, len(text))
}

func (r *pathReader) readArray(node, i int) int {
	var index int64
	for i = skipSeparators(r.text, i+1); i < len(r.text) && !isCloser(r.text[i]); i = skipSeparators(r.text, i) {
		r.digits = strconv.AppendInt(r.digits[:0], index, 10)
		i = r.readValue(r.trie.child(node, view(r.digits)), i)
		index++
	}
	return min(i+1, len(r.text))
}

func (r *pathReader) markRepeated(node int) {
	if r.values[node] == repeated {
		return // All the nodes below it are marked already.
	}
	r.values[node] = repeated
	for _, child := range r.trie.nodes[node].children {
		r.markRepeated(child)
	}
}
