package merger

import (
	"hash/maphash"
	"slices"
	"strings"
	"unsafe"

	"mergeq/table"
)

// unionRule keeps each distinct item of the arrays that are written, in the order in which they
// first came. It takes a JSON column, or a database array whose items mergeq can compare.
var unionRule = &rule{
	Rule: table.Rule{
		Name:        "union",
		NeedsStored: true,
		Accepts:     func(f *table.Field) bool { return f.IsFreeJSON() || (f.Element != nil && !f.Element.Opaque) },
		CheckJSON:   checkArray,
	},
	newDocument: func(c *table.Column, stored string) document { return newUnion(stored, c.Element) },
}

// A union is the document of the union rule.
type union struct {
	// element is the type of a database array's items, or nil in a JSON column.
	element *table.Field
	items   itemText
	// starts finds where an item begins by the hash of its identity.
	starts hashIndex
}

func newUnion(stored string, element *table.Field) *union {
	u := &union{element: element}
	if stored == "null" {
		return u
	}
	u.items = make(itemText, 0, len(stored))
	for item := range table.Items(stored) {
		// A stored array may have an item twice, and keeps it so.
		identity := u.identity(item)
		hash := hashIdentity(identity)
		if !u.has(item, identity, hash) {
			u.starts.add(hash, uint32(len(u.items)))
		}
		u.items = u.items.with(item)
	}
	return u
}

// plan collects the new items in a union of their own, which also drops the repeats among them.
func (u *union) plan(operand string) (func(), int, error) {
	added := union{element: u.element}
	for item := range table.Items(operand) {
		identity := u.identity(item)
		hash := hashIdentity(identity)
		if !u.has(item, identity, hash) && !added.has(item, identity, hash) {
			added.starts.add(hash, uint32(len(added.items)))
			added.items = added.items.with(item)
		}
	}
	apply := func() {
		u.starts.addAll(&added.starts, uint32(len(u.items)))
		u.items = append(u.items, added.items...)
	}
	return apply, enclosedSize(len(u.items) + len(added.items)), nil
}

// has reports whether the union holds an item, given the identity and its hash.
func (u *union) has(item, identity string, hash uint32) bool {
	_, found := u.starts.find(hash, func(start uint32) bool {
		held, _ := cutItem(view(u.items[start:]))
		return held == item || u.identity(held) == identity
	})
	return found
}

func hashIdentity(identity string) uint32 { return uint32(maphash.String(hashSeed, identity)) }

// identity returns a text that is the same for all the items that the union holds equal.
func (u *union) identity(item string) string {
	switch {
	case u.element == nil, u.element.Type == table.JSON:
		return jsonIdentity(item)
	case u.element.Type == table.Decimal:
		return table.TrimFraction(strings.Trim(item, `"`))
	default:
		return item
	}
}

// jsonIdentity returns a text that is the same for compact JSON values that differ only
// in the order of members, or in the zeros that end a fraction.
func jsonIdentity(value string) string {
	switch value[0] {
	case '"':
		return value
	case '[', '{':
		return string(appendIdentity(make([]byte, 0, len(value)), value))
	default:
		return table.TrimFraction(value)
	}
}

// appendIdentity appends a value's identity, which is never longer than the value.
func appendIdentity(out []byte, value string) []byte {
	switch value[0] {
	case '[':
		out = append(out, '[')
		for rest := inside(value); rest != ""; {
			var item string
			item, rest = cutItem(rest)
			out = appendIdentity(out, item)
			if rest != "" {
				out = append(out, ',')
			}
		}
		return append(out, ']')
	case '{':
		return appendObjectIdentity(out, value)
	default:
		return append(out, jsonIdentity(value)...)
	}
}

// appendObjectIdentity appends the members in the order of their names. It sorts their
// positions, so that it holds only four bytes for each.
func appendObjectIdentity(out []byte, value string) []byte {
	members := inside(value)
	var starts []uint32
	for rest := members; rest != ""; {
		starts = append(starts, uint32(len(members)-len(rest)))
		_, _, rest = cutMember(rest)
	}
	// Names are unique, so they alone decide this comparison.
	slices.SortFunc(starts, func(a, b uint32) int { return strings.Compare(members[a:], members[b:]) })
	out = append(out, '{')
	for i, start := range starts {
		if i > 0 {
			out = append(out, ',')
		}
		name, member, _ := cutMember(members[start:])
		out = append(out, name...)
		out = appendIdentity(out, member)
	}
	return append(out, '}')
}

func (u *union) size() int { return enclosedSize(len(u.items)) }

func (u *union) appendTo(out []byte) []byte { return u.items.appendTo(out) }

func (u *union) footprint() int { return int(unsafe.Sizeof(*u)) + cap(u.items) + u.starts.footprint() }
