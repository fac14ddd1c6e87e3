package merger

import "strings"

const (
	maxTextBlock = 64 << 10
	// maxSharedText is the length past which a text is worth an allocation of its own.
	maxSharedText = 1 << 10
)

// texts holds copies of short texts end to end, which costs the collector nothing for each.
type texts struct{ block strings.Builder }

// keep returns a copy of text, so that a row holds no record in memory.
func (t *texts) keep(text string) string {
	if text == "" || len(text) > maxSharedText {
		return strings.Clone(text)
	}
	if size := t.block.Cap(); t.block.Len()+len(text) > size {
		t.block.Reset()
		t.block.Grow(min(2*size+len(text), maxTextBlock))
	}
	t.block.WriteString(text)
	return t.block.String()[t.block.Len()-len(text):]
}

// compact frees the texts that were replaced, once they are a fair part of the batch.
// Until then a single cold row keeps its whole block alive.
func (b *Batch) compact() {
	if b.replaced < b.bytes/4+4*maxTextBlock {
		return
	}
	for _, row := range b.rows {
		for i := range row.Values {
			if value := &row.Values[i]; value.S != "" && len(value.S) <= maxSharedText {
				value.S = b.values.keep(value.S)
			}
		}
	}
	b.replaced = 0
}
