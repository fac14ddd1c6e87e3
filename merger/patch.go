package merger

import (
	"maps"
	"slices"
	"strings"

	"mergeq/table"
)

// A node is a JSON value: an object's members, or the text of anything else.
type node struct {
	text    string
	members map[string]node
	// parts is the length of the members, each with its name and a comma.
	parts int
}

func parseNode(text string) node {
	if text[0] != '{' {
		return node{text: text}
	}
	n := node{members: map[string]node{}}
	for name, value := range table.Members(text) {
		member := parseNode(value)
		n.members[name] = member
		n.parts += memberSize(name) + member.size()
	}
	return n
}

func (n node) size() int {
	if n.members == nil {
		return len(n.text)
	}
	return enclosed(n.parts)
}

// merge returns n with an RFC 7396 patch applied. Unless commit is set, n is left
// alone and only the result's size is meaningful.
func (n node) merge(patch node, commit bool) node {
	if patch.members == nil {
		if commit {
			patch.text = strings.Clone(patch.text)
		}
		return patch
	}
	if n.members == nil {
		n = node{members: map[string]node{}}
	}
	for name, change := range patch.members {
		member, had := n.members[name]
		if had {
			n.parts -= memberSize(name) + member.size()
		}
		if change.text == "null" {
			if commit {
				delete(n.members, name)
			}
			continue
		}
		member = member.merge(change, commit)
		n.parts += memberSize(name) + member.size()
		if commit {
			n.members[strings.Clone(name)] = member
		}
	}
	return n
}

func (n node) appendTo(out []byte) []byte {
	if n.members == nil {
		return append(out, n.text...)
	}
	out = append(out, '{')
	for i, name := range slices.Sorted(maps.Keys(n.members)) {
		if i > 0 {
			out = append(out, ',')
		}
		out = n.members[name].appendTo(append(table.AppendString(out, name), ':'))
	}
	return append(out, '}')
}

// patched is a value under the patch rule.
type patched struct{ root node }

func (p *patched) plan(operand string) (func(), int, error) { return p.planPatch(parseNode(operand)) }

func (p *patched) planPatch(patch node) (func(), int, error) {
	return func() { p.root = p.root.merge(patch, true) }, p.root.merge(patch, false).size(), nil
}

func (p *patched) appendTo(out []byte) []byte { return p.root.appendTo(out) }

// footprint allows for an empty map, and for a member in every dozen bytes of text.
func (p *patched) footprint() int { return 8*partOverhead + p.root.size()*(1+partOverhead/12) }
