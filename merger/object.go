package merger

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"math"
	"slices"
	"sort"
	"strings"
	"unsafe"

	"mergeq/table"
)

// An object is a document that takes merge patches (RFC 7396). It is the document of the patch rule, and a tally is
// built on it. Its value is mostly a JSON object, but may be any. A member's id is its index in members.
//
// Its members, at every depth, lie in one slice, and their names and values in one text. A map
// for each nested object would take 60 times the text. What a patch replaces stays behind as
// garbage, until there is enough of it to be worth building the object again.
type object struct {
	members []member
	// text holds each member's quoted name, followed by its value unless that is an object.
	text []byte
	// byName finds the latest member with a parent and a name, which may have been removed.
	byName hashIndex
	// root is the member that holds the whole value. It has no parent, and an empty name.
	root uint32
	// garbage is the length of the JSON that has been removed or replaced.
	garbage int
}

// A member is one name and its value, at any depth.
type member struct {
	// parent is the id of the member whose value has this one in it.
	parent uint32
	// start is where the name is in the text.
	start uint32
	// length is that of a leaf's value, or of a branch's members, each with its name, colon and comma.
	length uint32
	kind   memberKind
}

type memberKind uint8

const (
	leaf   memberKind = iota // anything but an object
	branch                   // an object
	// removed is a member that is gone. Those within it stay as they were, since nothing leads to them any more.
	removed
)

const (
	// noMember stands for a member that does not exist.
	noMember = math.MaxUint32
	// rootName is the quoted name of the root member.
	rootName = `""`
	// minGarbage keeps a small object from being built again at every write.
	minGarbage = 128
)

// A nullMode says what merge does with a member whose value is null.
type nullMode bool

const (
	removeNulls nullMode = false // A null removes the member, as it does in a patch.
	keepNulls   nullMode = true  // A null is a value like any other, as it is in what was stored.
)

func newObject(value string) *object {
	o := new(object)
	o.load(value)
	return o
}

// load replaces the whole value. Unlike a patch, it keeps the members that are null.
func (o *object) load(value string) {
	*o = object{text: make([]byte, 0, len(rootName)+len(value))}
	o.root = o.merge(noMember, rootName, noMember, value, keepNulls)
}

func (o *object) plan(patch string) (func(), int, error) {
	apply := func() {
		o.root = o.merge(noMember, rootName, o.root, patch, removeNulls)
		if o.garbage > o.size()/4+minGarbage {
			o.load(textOf(o))
		}
	}
	return apply, o.sizeAfter(o.root, patch), nil
}

// sizeAfter returns the length that a member's value would have under a patch. The member may be noMember.
func (o *object) sizeAfter(id uint32, patch string) int {
	if !isObject(patch) {
		return len(patch)
	}
	// A patch that is an object merges into a branch, and replaces anything else.
	merges := o.is(id, branch)
	parts := 0
	if merges {
		parts = int(o.members[id].length)
	}
	for rest := inside(patch); rest != ""; {
		var name, value string
		name, value, rest = cutMember(rest)
		child := uint32(noMember)
		if merges {
			child = o.find(id, name)
		}
		parts -= o.partSize(child, name)
		if value != "null" {
			parts += len(name) + len(":,") + o.sizeAfter(child, value)
		}
	}
	return enclosedSize(parts)
}

// merge applies a patch to the member id, which is what find returned for the parent and name. It returns
// the member that holds the result, which is a new one unless the old one could be changed in place.
func (o *object) merge(parent uint32, name string, id uint32, patch string, nulls nullMode) uint32 {
	if !isObject(patch) {
		return o.setLeaf(parent, name, id, patch)
	}
	if !o.is(id, branch) {
		id = o.add(parent, name, id, branch, "")
	}
	parts := int(o.members[id].length)
	for rest := inside(patch); rest != ""; {
		var childName, value string
		childName, value, rest = cutMember(rest)
		child := o.find(id, childName)
		parts -= o.partSize(child, childName)
		if value == "null" && nulls == removeNulls {
			o.remove(child, childName)
			continue
		}
		child = o.merge(id, childName, child, value, nulls)
		parts += o.partSize(child, childName)
	}
	o.members[id].length = uint32(parts)
	return id
}

// setLeaf writes a value over the old one if it fits there, as a counter's mostly does.
func (o *object) setLeaf(parent uint32, name string, id uint32, value string) uint32 {
	if !o.is(id, leaf) || len(value) > int(o.members[id].length) {
		return o.add(parent, name, id, leaf, value)
	}
	m := &o.members[id]
	copy(o.text[int(m.start)+len(name):], value)
	o.garbage += int(m.length) - len(value)
	m.length = uint32(len(value))
	return id
}

// add appends a member that takes the place of old, which find returned for the parent and name.
func (o *object) add(parent uint32, name string, old uint32, kind memberKind, value string) uint32 {
	id := uint32(len(o.members))
	added := member{parent: parent, start: uint32(len(o.text)), length: uint32(len(value)), kind: kind}
	o.members = append(o.members, added)
	o.text = append(o.text, name...)
	o.text = append(o.text, value...)
	if old == noMember {
		o.byName.add(hashName(parent, name), id)
		return id
	}
	o.remove(old, name)
	o.byName.replace(hashName(parent, name), old, id)
	return id
}

// remove marks a member as gone. The member may be noMember, or gone already.
func (o *object) remove(id uint32, name string) {
	if id != noMember {
		o.garbage += o.partSize(id, name)
		o.members[id].kind = removed
	}
}

// find returns a branch's member with a quoted name, which may have been removed, or noMember.
func (o *object) find(parent uint32, name string) uint32 {
	id, found := o.byName.find(hashName(parent, name), func(id uint32) bool {
		m := &o.members[id]
		// The closing quote is compared too, so a longer name cannot match.
		text := o.text[m.start:]
		return m.parent == parent && len(text) >= len(name) && string(text[:len(name)]) == name
	})
	if !found {
		return noMember
	}
	return id
}

func hashName(parent uint32, name string) uint32 {
	// The parent is mixed in, so that the same name in neighbouring objects does not fill neighbouring slots.
	const goldenRatio = 0x9e3779b97f4a7c15
	return uint32((maphash.String(hashSeed, name) + uint64(parent)) * goldenRatio >> 32)
}

// is reports whether a member exists and is of a kind.
func (o *object) is(id uint32, kind memberKind) bool {
	return id != noMember && o.members[id].kind == kind
}

// leafValue returns the value of a leaf with a name. It lasts until the next edit.
func (o *object) leafValue(id uint32, name string) []byte {
	m := &o.members[id]
	start := int(m.start) + len(name)
	return o.text[start : start+int(m.length)]
}

// valueSize returns the length of a member's value as JSON.
func (o *object) valueSize(id uint32) int {
	if o.members[id].kind == branch {
		return enclosedSize(int(o.members[id].length))
	}
	return int(o.members[id].length)
}

// partSize returns what a member adds to the length of its parent's members.
func (o *object) partSize(id uint32, name string) int {
	if id == noMember || o.members[id].kind == removed {
		return 0
	}
	return len(name) + len(":,") + o.valueSize(id)
}

func (o *object) size() int { return o.valueSize(o.root) }

func (o *object) footprint() int {
	return int(unsafe.Sizeof(*o)) + cap(o.text) + cap(o.members)*int(unsafe.Sizeof(member{})) + o.byName.footprint()
}

// appendTo writes the members of each object in the order of their names.
func (o *object) appendTo(out []byte) []byte {
	order := make([]uint32, 0, len(o.members))
	for id, m := range o.members {
		if m.kind != removed {
			order = append(order, uint32(id))
		}
	}
	slices.SortFunc(order, o.compare)
	return o.appendValue(out, o.root, order)
}

// compare orders members by their parent, and then by the text that their names stand for.
func (o *object) compare(a, b uint32) int {
	if byParent := cmp.Compare(o.members[a].parent, o.members[b].parent); byParent != 0 {
		return byParent
	}
	x, y := o.name(a), o.name(b)
	if bytes.IndexByte(x, '\\') >= 0 || bytes.IndexByte(y, '\\') >= 0 {
		return strings.Compare(table.Unquote(view(x)), table.Unquote(view(y)))
	}
	return bytes.Compare(x[1:len(x)-1], y[1:len(y)-1])
}

// name returns a member's name, with its quotes.
func (o *object) name(id uint32) []byte {
	text := o.text[o.members[id].start:]
	return text[:table.ValueLength(view(text))]
}

// appendValue writes a member's value. order lists all the members as compare sorts them, so those of one parent are together.
func (o *object) appendValue(out []byte, id uint32, order []uint32) []byte {
	m := o.members[id]
	if m.kind == leaf {
		value := o.text[int(m.start)+len(o.name(id)):]
		return append(out, value[:m.length]...)
	}
	out = append(out, '{')
	first := sort.Search(len(order), func(i int) bool { return o.members[order[i]].parent >= id })
	for i := first; i < len(order) && o.members[order[i]].parent == id; i++ {
		if i > first {
			out = append(out, ',')
		}
		out = append(out, o.name(order[i])...)
		out = append(out, ':')
		out = o.appendValue(out, order[i], order)
	}
	return append(out, '}')
}
