package dedup

import (
	"encoding/binary"
	"math/bits"
)

// A filter is a split-block Bloom filter: a hash chooses one block, and sets one bit in each of its eight words.
// With 24 bits an entry, about one absent hash in 10,000 passes. Its bytes are stored, so the layout is fixed.
type filter []byte

const (
	// blockSize is a cache line.
	blockSize = 64
	// filterBytesPerPage is 24 bits for each of pageEntries.
	filterBytesPerPage = 6 * blockSize
)

// scale maps a hash evenly onto [0, n), keeping the order of hashes.
func scale(h Hash, n int) int {
	scaled, _ := bits.Mul64(h.hi, uint64(n))
	return int(scaled)
}

func (f filter) block(h Hash) *[blockSize]byte {
	return (*[blockSize]byte)(f[scale(h, len(f)/blockSize)*blockSize:])
}

func (f filter) add(h Hash) {
	block := f.block(h)
	for i := range 8 {
		word := block[8*i:]
		binary.LittleEndian.PutUint64(word, binary.LittleEndian.Uint64(word)|1<<(h.lo>>(6*i)&63))
	}
}

// bit returns the bit that a hash would have set in one word of its block.
func bit(block *[blockSize]byte, h Hash, word int) uint64 {
	return binary.LittleEndian.Uint64(block[8*word:]) >> (h.lo >> (6 * word) & 63) & 1
}

// appendHits appends the index of each hash that may have been added.
//
// Most of the time goes in cache misses. So the first loop tests only two words, and has no branch
// that depends on them, which lets the processor wait for many blocks at once.
func (f filter) appendHits(hits []int32, hashes []Hash) []int32 {
	const stride = 256
	var passed [stride]int32
	for start := 0; start < len(hashes); start += stride {
		count := uint64(0)
		for i, h := range hashes[start:min(start+stride, len(hashes))] {
			block := f.block(h)
			passed[count%stride] = int32(start + i)
			count += bit(block, h, 0) & bit(block, h, 1)
		}
		for _, i := range passed[:count] {
			h := hashes[i]
			b := f.block(h)
			if bit(b, h, 2)&bit(b, h, 3)&bit(b, h, 4)&bit(b, h, 5)&bit(b, h, 6)&bit(b, h, 7) != 0 {
				hits = append(hits, i)
			}
		}
	}
	return hits
}
