package merger

import (
	"hash/maphash"
	"unsafe"
)

// hashSeed keys the hashes of documents' parts, so that no input can be made to collide.
var hashSeed = maphash.MakeSeed()

// A hashIndex finds the parts of a document by hash. A part is any number that the document knows it by,
// such as a position in its text. The zero hashIndex is empty.
//
// It is a hash table with linear probing, and holds no keys: the document compares a candidate with its own text.
// That takes 11 to 21 bytes for each part. A Go map from strings would take about 44 and a copy of the key,
// which for parts of a few bytes would break the bound on a document's memory.
type hashIndex struct {
	// slots has a length that is a power of two, and is at most three quarters full.
	slots []hashSlot
	count int
}

type hashSlot struct {
	hash uint32
	// partPlusOne is zero in a free slot.
	partPlusOne uint32
}

func (s hashSlot) isFree() bool { return s.partPlusOne == 0 }

func (s hashSlot) part() uint32 { return s.partPlusOne - 1 }

// find returns the part with a hash for which matches is true.
func (x *hashIndex) find(hash uint32, matches func(part uint32) bool) (part uint32, found bool) {
	if x.count == 0 {
		return 0, false
	}
	for position := hash; !x.slotAt(position).isFree(); position++ {
		slot := x.slotAt(position)
		if slot.hash == hash && matches(slot.part()) {
			return slot.part(), true
		}
	}
	return 0, false
}

func (x *hashIndex) add(hash, part uint32) {
	x.reserve(1)
	x.insert(hashSlot{hash: hash, partPlusOne: part + 1})
	x.count++
}

// addAll adds another index's parts, whose numbers are raised by shift.
func (x *hashIndex) addAll(other *hashIndex, shift uint32) {
	// Slots in the order of a larger table would pile up in a smaller one, so this grows first.
	x.reserve(other.count)
	for _, slot := range other.slots {
		if !slot.isFree() {
			x.add(slot.hash, slot.part()+shift)
		}
	}
}

// replace puts a part in the place of old, which must have been added with the same hash.
func (x *hashIndex) replace(hash, old, part uint32) {
	position := hash
	for x.slotAt(position).partPlusOne != old+1 {
		position++
	}
	x.slotAt(position).partPlusOne = part + 1
}

// reserve makes room for so many more parts.
func (x *hashIndex) reserve(parts int) {
	for 4*(x.count+parts) > 3*len(x.slots) {
		x.grow()
	}
}

func (x *hashIndex) grow() {
	old := x.slots
	x.slots = make([]hashSlot, max(2*len(old), 4))
	for _, slot := range old {
		if !slot.isFree() {
			x.insert(slot)
		}
	}
}

// insert fills the first free slot from the position of the hash on.
func (x *hashIndex) insert(slot hashSlot) {
	position := slot.hash
	for !x.slotAt(position).isFree() {
		position++
	}
	*x.slotAt(position) = slot
}

// slotAt returns the slot for a position, which wraps around.
func (x *hashIndex) slotAt(position uint32) *hashSlot {
	return &x.slots[position&uint32(len(x.slots)-1)]
}

func (x *hashIndex) footprint() int { return len(x.slots) * int(unsafe.Sizeof(hashSlot{})) }
