package merger

import "hash/maphash"

// An index finds rows by key. Most of a lookup is waiting for memory, and unlike a map it
// can wait for many at once.
type index struct {
	// slots has a length that is a power of two, and is at most half full.
	slots []slot
	count int
	seed  maphash.Seed
}

type slot struct {
	hash uint64
	row  *Row
}

func newIndex() index { return index{slots: make([]slot, 8), seed: maphash.MakeSeed()} }

func (x *index) hash(key string) uint64 { return maphash.String(x.seed, key) }

// at returns the slot for a position, which may be any number.
func (x *index) at(position uint64) *slot { return &x.slots[position&uint64(len(x.slots)-1)] }

// find returns the row with a key and its hash, or nil.
func (x *index) find(key string, hash uint64) *Row {
	for position := hash; ; position++ {
		if s := x.at(position); s.row == nil || s.hash == hash && s.row.Key == key {
			return s.row
		}
	}
}

func (x *index) add(row *Row, hash uint64) {
	if x.count++; 2*x.count > len(x.slots) {
		old := x.slots
		x.slots = make([]slot, 2*len(old))
		for _, s := range old {
			if s.row != nil {
				x.place(s)
			}
		}
	}
	x.place(slot{hash, row})
}

func (x *index) place(s slot) {
	position := s.hash
	for x.at(position).row != nil {
		position++
	}
	*x.at(position) = s
}
