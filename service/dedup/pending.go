package dedup

import (
	"math/bits"
	"math/rand/v2"
)

// BytesPerEntry is about the memory of a pending entry, with its slots, the room to grow, and its share of a flush.
const BytesPerEntry = 96

// pending holds the entries that have not been stored. It is a hash table with linear probing,
// which unlike a map holds several entries under one hash, and keeps them in one slice for the flush.
type pending struct {
	entries []Entry
	// slots has a length that is a power of two, and is at most half full.
	slots []slot
	// seed keeps a sender from choosing ids that crowd into the same slots.
	seed uint64
}

type slot struct {
	// number is one more than an entry's index, or 0 in an empty slot.
	number int32
	// tag is a part of the entry's hash, which saves looking at most other entries.
	tag uint32
}

// home returns the slot at which the search for a hash begins.
func (p *pending) home(h Hash) int {
	home, _ := bits.Mul64(h.lo*p.seed, uint64(len(p.slots)))
	return int(home)
}

func (p *pending) after(i int) int { return (i + 1) & (len(p.slots) - 1) }

// grow makes room for so many more entries.
func (p *pending) grow(more int) {
	needed := len(p.entries) + more
	if 2*needed <= len(p.slots) {
		return
	}
	p.slots = make([]slot, 1<<bits.Len(uint(2*needed-1)))
	p.entries = append(make([]Entry, 0, len(p.slots)/2), p.entries...)
	p.seed = rand.Uint64() | 1 //nolint:gosec // The generator is seeded by the system.
	for i := range p.entries {
		p.link(i)
	}
}

// add adds an entry that grow has made room for.
func (p *pending) add(e Entry) {
	p.entries = append(p.entries, e)
	p.link(len(p.entries) - 1)
}

// link puts the entry at an index in the first free slot from its home on.
func (p *pending) link(index int) {
	h := p.entries[index].Hash
	i := p.home(h)
	for p.slots[i].number != 0 {
		i = p.after(i)
	}
	p.slots[i] = slot{number: int32(index + 1), tag: uint32(h.hi)}
}

// appendMatches appends the entries with a hash.
func (p *pending) appendMatches(matches []Entry, h Hash) []Entry {
	if len(p.entries) == 0 {
		return matches
	}
	for i := p.home(h); p.slots[i].number != 0; i = p.after(i) {
		if s := p.slots[i]; s.tag == uint32(h.hi) && p.entries[s.number-1].Hash == h {
			matches = append(matches, p.entries[s.number-1])
		}
	}
	return matches
}
