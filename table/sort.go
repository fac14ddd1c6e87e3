package table

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"
)

// SortByKey puts items in the order of their keys' bytes, which is the cheapest for an index.
//
// Following pointers for each comparison would take most of the time. So it sorts integers, each
// the first bytes in which the keys differ and then an item's place, and does the same within ties.
func SortByKey[T any](items []T, key func(T) string) {
	const few = 16
	byKey := func(a, b T) int { return strings.Compare(key(a), key(b)) }
	if len(items) <= few {
		slices.SortFunc(items, byKey)
		return
	}
	keys := make([]string, len(items))
	for i, item := range items {
		keys[i] = key(item)
	}
	place := uint64(1)<<bits.Len(uint(len(items))) - 1
	entries, unsorted := heads(keys), slices.Clone(items)
	for i := range entries {
		entries[i] = entries[i]&^place | uint64(i)
	}
	slices.Sort(entries)
	for i, entry := range entries {
		items[i] = unsorted[entry&place]
	}
	for first, next := 0, 1; next <= len(items); next++ {
		if next < len(items) && entries[next]&^place == entries[first]&^place {
			continue
		}
		// A tie of most items would go on to the next few bytes, and so on through keys of any length.
		if tie := items[first:next]; 2*len(tie) > len(items) {
			slices.SortFunc(tie, byKey)
		} else if len(tie) > 1 {
			SortByKey(tie, key)
		}
		first = next
	}
}

// heads returns the eight bytes of each key that follow those that all keys share.
func heads(keys []string) []uint64 {
	shared := keys[0]
	for _, key := range keys {
		for !strings.HasPrefix(key, shared) {
			shared = shared[:len(shared)-1]
		}
	}
	heads := make([]uint64, len(keys))
	for i, key := range keys {
		var head [8]byte
		copy(head[:], key[len(shared):])
		heads[i] = binary.BigEndian.Uint64(head[:])
	}
	return heads
}
