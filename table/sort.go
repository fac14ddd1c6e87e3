package table

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
)

// SortByKey puts items in the order of their keys' bytes, which is the cheapest for an index.
// It compares the eight bytes where the keys start to differ, and reads a key only on a tie,
// because following a pointer for each comparison would take most of the time.
func SortByKey[T any](items []T, key func(T) string) {
	if len(items) < 2 {
		return
	}
	shared := key(items[0])
	for _, item := range items {
		for !strings.HasPrefix(key(item), shared) {
			shared = shared[:len(shared)-1]
		}
	}
	type entry struct {
		head uint64
		item T
	}
	entries := make([]entry, len(items))
	for i, item := range items {
		var head [8]byte
		copy(head[:], key(item)[len(shared):])
		entries[i] = entry{binary.BigEndian.Uint64(head[:]), item}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		if a.head != b.head {
			return cmp.Compare(a.head, b.head)
		}
		return strings.Compare(key(a.item), key(b.item))
	})
	for i := range entries {
		items[i] = entries[i].item
	}
}
