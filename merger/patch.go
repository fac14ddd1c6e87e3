package merger

import (
	"maps"
	"slices"
	"strings"

	"mergeq/table"
)

// A node is a stored JSON value: an object's members, or the text of anything else.
type node struct {
	text    string
	members map[string]*node
	// parts is the length of the members, each with its name and a comma.
	parts int
}

func parseNode(text string) *node {
	if text[0] != '{' {
		return &node{text: text}
	}
	n := &node{members: map[string]*node{}}
	for name, value := range table.Members(text) {
		member := parseNode(value)
		n.members[name] = member
		n.parts += memberSize(name) + member.size()
	}
	return n
}

func (n *node) size() int {
	if n.members == nil {
		return len(n.text)
	}
	return enclosed(n.parts)
}

// A patch is an RFC 7396 merge patch, or one member of it. It is read once, so it needs no map.
type patch struct {
	name, text string
	members    []patch
}

func parsePatch(name, text string) patch {
	p := patch{name: name, text: text}
	if p.isObject() {
		p.members = make([]patch, 0, 2)
		for name, value := range table.Members(text) {
			p.members = append(p.members, parsePatch(name, value))
		}
	}
	return p
}

func (p *patch) isObject() bool { return p.text[0] == '{' }

// merge returns the length of n's text under a patch. Only with commit does it change n.
func (n *node) merge(p *patch, commit bool) int {
	if !p.isObject() {
		if commit && n.text != p.text {
			*n = node{text: strings.Clone(p.text)}
		}
		return len(p.text)
	}
	if commit && n.members == nil {
		*n = node{members: map[string]*node{}}
	}
	parts := n.parts
	for i := range p.members {
		parts += n.mergeMember(&p.members[i], commit)
	}
	if commit {
		n.parts = parts
	}
	return enclosed(parts)
}

// mergeMember returns by how much the object grows.
func (n *node) mergeMember(p *patch, commit bool) int {
	member, had := n.members[p.name]
	switch {
	case p.text != "null" && had:
		before := member.size()
		return member.merge(p, commit) - before
	case p.text != "null":
		member = new(node)
		if commit {
			n.members[strings.Clone(p.name)] = member
		}
		return memberSize(p.name) + member.merge(p, commit)
	case had:
		if commit {
			delete(n.members, p.name)
		}
		return -memberSize(p.name) - member.size()
	}
	return 0
}

func (n *node) appendTo(out []byte) []byte {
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

// plan makes a node the document of the patch rule.
func (n *node) plan(operand string) (func(), int, error) { return n.planPatch(parsePatch("", operand)) }

func (n *node) planPatch(p patch) (func(), int, error) {
	return func() { n.merge(&p, true) }, n.merge(&p, false), nil
}

// footprint allows for an empty map, and for a member in every dozen bytes of text.
func (n *node) footprint() int { return 8*partOverhead + n.size()*(1+partOverhead/12) }
