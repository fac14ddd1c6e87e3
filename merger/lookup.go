package merger

import (
	"hash/maphash"
	"unsafe"
)

// partSeed keys the hashes of documents' parts, so that no input can make them collide.
var partSeed = maphash.MakeSeed()

// A lookup finds the parts of a document by hash. It holds only numbers that stand for
// them, in a fraction of the memory of a map. The zero lookup is empty.
type lookup struct {
	// entries has a length that is a power of two, and is at most three quarters full.
	entries []entry
	count   int
}

type entry struct {
	hash uint32
	// part is one more than the part's number, so that a free entry is zero.
	part uint32
}

// find returns the part with a hash for which matches is true.
func (l *lookup) find(hash uint32, matches func(part uint32) bool) (part uint32, found bool) {
	if l.count == 0 {
		return 0, false
	}
	for position := hash; l.at(position).part != 0; position++ {
		if e := l.at(position); e.hash == hash && matches(e.part-1) {
			return e.part - 1, true
		}
	}
	return 0, false
}

func (l *lookup) add(hash, part uint32) {
	l.count++
	if 4*l.count > 3*len(l.entries) {
		l.grow()
	}
	l.place(entry{hash, part + 1})
}

func (l *lookup) grow() {
	old := l.entries
	l.entries = make([]entry, max(2*len(old), 4))
	for _, e := range old {
		if e.part != 0 {
			l.place(e)
		}
	}
}

// replace puts a part in the place of one that was added with the same hash.
func (l *lookup) replace(hash, old, part uint32) {
	position := hash
	for l.at(position).part != old+1 {
		position++
	}
	l.at(position).part = part + 1
}

// addAll adds another lookup's parts, whose numbers are raised by shift.
func (l *lookup) addAll(other *lookup, shift uint32) {
	// Entries in the order of a larger table would pile up in a smaller one, so it grows first.
	for 4*(l.count+other.count) > 3*len(l.entries) {
		l.grow()
	}
	for _, e := range other.entries {
		if e.part != 0 {
			l.add(e.hash, e.part-1+shift)
		}
	}
}

func (l *lookup) place(e entry) {
	position := e.hash
	for l.at(position).part != 0 {
		position++
	}
	*l.at(position) = e
}

// at returns the entry for a position, which may be any number.
func (l *lookup) at(position uint32) *entry { return &l.entries[position&uint32(len(l.entries)-1)] }

func (l *lookup) footprint() int { return len(l.entries) * int(unsafe.Sizeof(entry{})) }
