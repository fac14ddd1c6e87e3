package merger

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/DataDog/sketches-go/ddsketch/encoding"
	"github.com/DataDog/sketches-go/ddsketch/mapping"

	"mergeq/table"
)

// quantileRule keeps a quantile of a number, within 1% of a value that was written.
var quantileRule = &rule{
	Rule: table.Rule{
		Name:          "quantile",
		NeedsStored:   true,
		CountsTwice:   true,
		KeepsState:    true,
		TakesQuantile: true,
		Empty:         table.NullValue,
		Accepts:       func(f *table.Field) bool { return f.Type == table.Float },
		Read:          readRanked,
		Commutes:      alwaysCommutes,
	},
	openSketch: openDDSketch,
}

const (
	// binRatio is that of a bin's upper bound to its lower. It gives an error of 0.99%, so that rounding stays within 1%.
	binRatio = 1.02
	// maxRanked keeps the middle of the highest bin within a float's range.
	maxRanked = 1e307
)

var (
	// binMapping gives a positive number its bin. It fails only for a ratio of 1 or less.
	binMapping, _ = mapping.NewLogarithmicMappingWithGamma(binRatio, 0)
	lowestBin     = int64(binMapping.Index(binMapping.MinIndexableValue()))
	highestBin    = int64(binMapping.Index(maxRanked))

	positiveBinsFlag = encoding.NewFlag(encoding.FlagTypePositiveStore, encoding.BinEncodingIndexDeltasAndCounts)
	negativeBinsFlag = encoding.NewFlag(encoding.FlagTypeNegativeStore, encoding.BinEncodingIndexDeltasAndCounts)
)

func readRanked(c *table.Column, raw string) (table.Value, error) {
	value, err := c.Parse(table.Unquote(raw))
	if err == nil && math.Abs(value.Float()) > maxRanked {
		return table.Value{}, fmt.Errorf("%.60s is beyond ±%g, which is all that a quantile takes", raw, maxRanked)
	}
	return value, err
}

// A ddSketch is the sketch of the quantile rule: it counts the values in bins whose width grows with their size.
// Bins are never joined, so the error holds for every quantile. There are 116 for each power of ten.
//
// Its state is in the encoding of DataDog's library, which can read it. The library's own stores are not used: they
// do not tell their memory, and they take a damaged state without an error, allocating whatever it asks for.
type ddSketch struct {
	column *table.Column
	// negative has the bins of the magnitudes of negative values.
	positive, negative bins
	zeros              float64
}

// bins is sorted by index.
type bins []bin

type bin struct {
	index int64
	count float64
}

func openDDSketch(c *table.Column, state string) (sketch, error) {
	s := &ddSketch{column: c}
	if state != "" && !s.decode([]byte(state)) {
		return nil, errDamagedState
	}
	return s, nil
}

func (s *ddSketch) add(value table.Value) {
	switch x := value.Float(); {
	case x > binMapping.MinIndexableValue():
		s.positive.add(x)
	case x < -binMapping.MinIndexableValue():
		s.negative.add(-x)
	default:
		s.zeros++
	}
}

// result returns the middle of the bin that holds the value of the quantile's rank, which is rounded down.
func (s *ddSketch) result() table.Value {
	negatives := s.negative.total()
	rank := math.Floor(s.column.Quantile * (negatives + s.zeros + s.positive.total() - 1))
	var x float64
	switch {
	case rank < negatives:
		x = -s.negative.valueAt(negatives - 1 - rank)
	case rank >= negatives+s.zeros:
		x = s.positive.valueAt(rank - negatives - s.zeros)
	}
	if s.column.Bits == 32 {
		x = float64(float32(min(max(x, -math.MaxFloat32), math.MaxFloat32)))
	}
	return table.F(x)
}

// ddSketchHeader returns what every state begins with: the mapping, and the flag of the count of zeros that follows.
func ddSketchHeader() []byte {
	var header []byte
	binMapping.Encode(&header)
	encoding.EncodeFlag(&header, encoding.FlagZeroCountVarFloat)
	return header
}

// encode writes every part even if it is empty, so that a state that was cut short never passes for a whole one.
func (s *ddSketch) encode() []byte {
	out := ddSketchHeader()
	encoding.EncodeVarfloat64(&out, s.zeros)
	s.positive.encode(&out, positiveBinsFlag)
	s.negative.encode(&out, negativeBinsFlag)
	return out
}

// decode reports false for a state that encode would not have written.
func (s *ddSketch) decode(state []byte) bool {
	rest, ok := bytes.CutPrefix(state, ddSketchHeader())
	if !ok {
		return false
	}
	s.zeros, ok = decodeCount(&rest)
	return ok && s.positive.decode(&rest, positiveBinsFlag) && s.negative.decode(&rest, negativeBinsFlag) && len(rest) == 0
}

func (s *ddSketch) footprint() int {
	return int(unsafe.Sizeof(*s)) + (cap(s.positive)+cap(s.negative))*int(unsafe.Sizeof(bin{}))
}

func (b *bins) add(magnitude float64) {
	index := int64(binMapping.Index(magnitude))
	i, found := slices.BinarySearchFunc(*b, index, func(held bin, index int64) int { return int(held.index - index) })
	if !found {
		*b = slices.Insert(*b, i, bin{index: index})
	}
	(*b)[i].count++
}

func (b *bins) total() float64 {
	total := 0.0
	for _, held := range *b {
		total += held.count
	}
	return total
}

// valueAt returns the middle of the bin of the value that has so many before it.
func (b *bins) valueAt(rank float64) float64 {
	var index int64
	for _, held := range *b {
		index = held.index
		rank -= held.count
		if rank < 0 {
			break
		}
	}
	return binMapping.Value(int(index))
}

func (b *bins) encode(out *[]byte, flag encoding.Flag) {
	encoding.EncodeFlag(out, flag)
	encoding.EncodeUvarint64(out, uint64(len(*b)))
	var previous int64
	for _, held := range *b {
		encoding.EncodeVarint64(out, held.index-previous)
		encoding.EncodeVarfloat64(out, held.count)
		previous = held.index
	}
}

func (b *bins) decode(rest *[]byte, want encoding.Flag) bool {
	if flag, err := encoding.DecodeFlag(rest); err != nil || flag != want {
		return false
	}
	length, err := encoding.DecodeUvarint64(rest)
	if err != nil || length > uint64(highestBin-lowestBin+1) || length > uint64(len(*rest)) {
		return false
	}
	*b = make(bins, length)
	var index int64
	for i := range *b {
		step, err := encoding.DecodeVarint64(rest)
		index += step
		if err != nil || (i > 0 && step <= 0) || index < lowestBin || index > highestBin {
			return false
		}
		count, ok := decodeCount(rest)
		if !ok || count == 0 {
			return false
		}
		(*b)[i] = bin{index: index, count: count}
	}
	return true
}

// decodeCount reports false for anything but a whole number that a float holds exactly.
func decodeCount(rest *[]byte) (float64, bool) {
	count, err := encoding.DecodeVarfloat64(rest)
	return count, err == nil && count >= 0 && count <= 1<<53 && count == math.Trunc(count)
}
