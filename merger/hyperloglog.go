package merger

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"mergeq/table"
)

// The state of the distinct rule is a value of postgresql-hll's type hll(12, 5), byte for byte as that extension
// builds it. The Go library for the format is not used, because it drops the hash of the empty text, and hides
// the registers that the estimate and the footprint need.
const (
	hllIndexBits    = 12
	hllRegisterBits = 5
	hllRegisters    = 1 << hllIndexBits
	hllMaxRegister  = 1<<hllRegisterBits - 1
	// hllSparseBits is the width of an index with its register.
	hllSparseBits = hllIndexBits + hllRegisterBits
	hllFullBytes  = hllRegisters * hllRegisterBits / 8
	// hllMaxHashes is how many hashes take the room of all the registers. Up to there, the count is exact.
	hllMaxHashes = hllFullBytes / 8

	// A state's first byte is the format's version and the kind of what follows the header.
	hllEmpty    = 0x11
	hllExplicit = 0x12 // Each hash, in signed order.
	hllSparse   = 0x13 // Each register that is not zero, after its index.
	hllFull     = 0x14 // Each register.
	// The second byte gives the sizes above. The third says that the kind changes automatically as the count grows.
	hllSizes       = (hllRegisterBits-1)<<5 | hllIndexBits
	hllAutomatic   = 0x7f
	hllHeaderBytes = 3
)

// A hyperLogLog is the sketch of the distinct rule. It has hashes until there are too many, and then registers.
type hyperLogLog struct {
	field *table.Field
	// hashes is sorted.
	hashes    []int64
	registers []uint8
}

func openHyperLogLog(c *table.Column, state string) (sketch, error) {
	h := &hyperLogLog{field: &c.Field}
	if state != "" && !h.decode([]byte(state)) {
		return nil, errDamagedState
	}
	return h, nil
}

func (h *hyperLogLog) add(value table.Value) {
	if h.registers != nil {
		h.raiseRegister(value.N)
		return
	}
	i, found := slices.BinarySearch(h.hashes, value.N)
	if found {
		return
	}
	h.hashes = slices.Insert(h.hashes, i, value.N)
	if len(h.hashes) > hllMaxHashes {
		h.registers = make([]uint8, hllRegisters)
		for _, hash := range h.hashes {
			h.raiseRegister(hash)
		}
		h.hashes = nil
	}
}

// raiseRegister notes a hash. Its low bits choose a register, which keeps the longest run of zeros in the rest.
func (h *hyperLogLog) raiseRegister(hash int64) {
	index := uint64(hash) % hllRegisters
	if rest := uint64(hash) >> hllIndexBits; rest != 0 {
		rank := min(bits.TrailingZeros64(rest)+1, hllMaxRegister)
		h.registers[index] = max(h.registers[index], uint8(rank))
	}
}

// result stops at the largest number that the column holds. The state goes on counting.
func (h *hyperLogLog) result() table.Value {
	if h.registers == nil {
		return table.N(int64(len(h.hashes)))
	}
	largest := float64(1 << 62)
	if h.field.Bits == 32 {
		largest = math.MaxInt32
	}
	return table.N(int64(min(max(math.Round(h.estimate()), hllMaxHashes+1), largest)))
}

// estimate is Otmar Ertl's improved estimator, whose standard error is 1.04/√4096 at any count. The original one
// changes formula at about 10,000 values, and is worse around there. The correction for full registers
// is left out, since those take trillions of values.
func (h *hyperLogLog) estimate() float64 {
	var histogram [hllMaxRegister + 1]float64
	for _, register := range h.registers {
		histogram[register]++
	}
	sum := 0.0
	for rank := hllMaxRegister; rank > 0; rank-- {
		sum = (sum + histogram[rank]) / 2
	}
	sum += hllRegisters * emptyCorrection(histogram[0]/hllRegisters)
	return hllRegisters * hllRegisters / (2 * math.Ln2 * sum)
}

// emptyCorrection is Ertl's σ: x + x² + 2x⁴ + 4x⁸ + …, for the share x of registers that are zero.
func emptyCorrection(x float64) float64 {
	sum := x
	for weight := 1.0; x > 0 && x < 1; weight *= 2 {
		x *= x
		sum += x * weight
	}
	return sum
}

func (h *hyperLogLog) encode() []byte {
	if h.registers == nil {
		out := []byte{hllExplicit, hllSizes, hllAutomatic}
		for _, hash := range h.hashes {
			out = binary.BigEndian.AppendUint64(out, uint64(hash))
		}
		return out
	}
	var sparse []uint32
	for index, register := range h.registers {
		if register != 0 {
			sparse = append(sparse, uint32(index)<<hllRegisterBits|uint32(register))
		}
	}
	if len(sparse)*hllSparseBits < 8*hllFullBytes {
		return packBits([]byte{hllSparse, hllSizes, hllAutomatic}, sparse, hllSparseBits)
	}
	return packBits([]byte{hllFull, hllSizes, hllAutomatic}, h.registers, hllRegisterBits)
}

// decode reports false for a state that encode or the extension would not have written.
func (h *hyperLogLog) decode(state []byte) bool {
	if len(state) < hllHeaderBytes || len(state) > hllHeaderBytes+hllFullBytes || state[1] != hllSizes || state[2] != hllAutomatic {
		return false
	}
	body := state[hllHeaderBytes:]
	switch state[0] {
	case hllEmpty:
		return len(body) == 0
	case hllExplicit:
		return h.decodeHashes(body)
	case hllSparse:
		return h.decodeSparse(body)
	case hllFull:
		h.registers = unpackBits[uint8](body, hllRegisterBits)
		return len(body) == hllFullBytes
	default:
		return false
	}
}

func (h *hyperLogLog) decodeHashes(body []byte) bool {
	if len(body) == 0 || len(body)%8 != 0 {
		return false
	}
	h.hashes = make([]int64, len(body)/8)
	for i := range h.hashes {
		h.hashes[i] = int64(binary.BigEndian.Uint64(body[8*i:]))
		if i > 0 && h.hashes[i] <= h.hashes[i-1] {
			return false
		}
	}
	return true
}

func (h *hyperLogLog) decodeSparse(body []byte) bool {
	h.registers = make([]uint8, hllRegisters)
	entries := unpackBits[uint32](body, hllSparseBits)
	for i, entry := range entries {
		index := entry >> hllRegisterBits
		if i > 0 && index <= entries[i-1]>>hllRegisterBits {
			return false
		}
		h.registers[index] = uint8(entry & hllMaxRegister)
	}
	padding := 8*len(body) - len(entries)*hllSparseBits
	return len(entries) > 0 && padding < 8
}

func (h *hyperLogLog) footprint() int {
	return int(unsafe.Sizeof(*h)) + 8*cap(h.hashes) + cap(h.registers)
}

// packBits appends numbers of so many bits each, high bits first, and pads the last byte with zeros.
func packBits[T uint8 | uint32](out []byte, numbers []T, width int) []byte {
	out = slices.Grow(out, len(numbers)*width/8+1)
	var pending uint64
	pendingBits := 0
	for _, n := range numbers {
		pending = pending<<width | uint64(n)
		pendingBits += width
		for pendingBits >= 8 {
			pendingBits -= 8
			out = append(out, byte(pending>>pendingBits))
		}
	}
	if pendingBits > 0 {
		out = append(out, byte(pending<<(8-pendingBits)))
	}
	return out
}

// unpackBits undoes packBits.
func unpackBits[T uint8 | uint32](data []byte, width int) []T {
	numbers := make([]T, 0, 8*len(data)/width)
	var pending uint64
	pendingBits := 0
	for _, b := range data {
		pending = pending<<8 | uint64(b)
		pendingBits += 8
		for pendingBits >= width {
			pendingBits -= width
			numbers = append(numbers, T(pending>>pendingBits&(1<<width-1)))
		}
	}
	return numbers
}
