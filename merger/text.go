package merger

import "strings"

const (
	// maxTextBlock is the size that a textArena's blocks grow to.
	maxTextBlock = 64 << 10
	// maxSharedText is the length past which a text is worth an allocation of its own.
	maxSharedText = 1 << 10
)

// A textArena holds copies of short texts end to end in blocks, so that copying one allocates nothing.
// A block is freed when nothing points into it any more. The zero textArena is ready to use.
type textArena struct {
	// block is the one being filled. A strings.Builder never changes what it has been given.
	block strings.Builder
}

// keep returns a copy of text, so that a row does not hold the record that the text came from in memory.
func (a *textArena) keep(text string) string {
	if text == "" || len(text) > maxSharedText {
		return strings.Clone(text)
	}
	size := a.block.Cap()
	if a.block.Len()+len(text) > size {
		a.block.Reset()
		a.block.Grow(min(2*size+len(text), maxTextBlock))
	}
	start := a.block.Len()
	a.block.WriteString(text)
	return a.block.String()[start:]
}

// freeReplacedText copies the texts that rows still use into new blocks, so that the old blocks can be freed.
// Otherwise a single row that is seldom written would keep a whole block alive. It waits until
// the replaced texts are a quarter of the batch, so that the copying costs little for each write.
func (b *Batch) freeReplacedText() {
	if b.replaced < b.bytes/4+4*maxTextBlock {
		return
	}
	for _, row := range b.rows {
		for i := range row.Values {
			value := &row.Values[i]
			if value.S != "" && len(value.S) <= maxSharedText {
				value.S = b.values.keep(value.S)
			}
		}
	}
	b.replaced = 0
}
