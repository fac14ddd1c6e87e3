package upload

import (
	"bytes"
	"math"

	"mergeq/input/jsonseq"
)

// A batch is whole writes from one input, on the lines that they have there.
type batch struct {
	text []byte
	line int
}

// split returns up to n writes, the rest from its first character, and how many the first part has.
func (b batch) split(n int) (head, rest batch, count int) {
	text := bytes.Clone(b.text) // A request that was refused early may still be reading the original.
	offset, count := jsonseq.Find(text, n)
	return batch{text[:offset], b.line}, batch{text[offset:], b.line + jsonseq.LineBreaks(text[:offset])}, count
}

func (b batch) count() int {
	_, _, count := b.split(math.MaxInt)
	return count
}

func (b batch) firstLine() int {
	_, rest, _ := b.split(0)
	return rest.line
}

func (b batch) isEmpty() bool { return len(bytes.TrimLeft(b.text, jsonseq.Space)) == 0 }
