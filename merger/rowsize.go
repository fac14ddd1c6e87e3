package merger

import (
	"fmt"

	"mergeq/table"
)

// maxRowBytes bounds the values of one row that rules merge into. Every batch that touches the
// row loads them all, so without a bound a wide row could grow until no update had room for it.
//
// Columns that are only overwritten do not count. They are not loaded, so whether
// a write is rejected would depend on which others happen to share its batch.
const maxRowBytes = 32 << 20

var errRowSize = fmt.Errorf(`the row's merged values would grow past %d MiB together: shrink one with "$op": "set"`, maxRowBytes>>20)

// accumulates reports whether a column counts toward maxRowBytes. A state has a bound of its own.
func accumulates(c *table.Column) bool {
	return c.NeedsStored() && !c.IsState && (c.Type == table.JSON || c.Type == table.Text || c.Type == table.Bytes)
}

// checkRowSize refuses the planned write if it would make the row larger, and larger than maxRowBytes.
func (b *Batch) checkRowSize(row *Row) error {
	// The batch holds the row, so a small batch settles the question without adding up the columns.
	if b.bytes+b.plannedBytes() <= maxRowBytes {
		return nil
	}
	if _, after := b.rowSizes(row); after <= maxRowBytes {
		return nil
	}
	// The row may only seem too large, because of the spaces in what was loaded.
	b.compactStored(row)
	if before, after := b.rowSizes(row); after > maxRowBytes && after > before {
		return errRowSize
	}
	return nil
}

// plannedBytes returns the length of the values that the planned write leaves in the columns that it changes.
func (b *Batch) plannedBytes() int {
	total := 0
	for _, s := range b.plan.steps {
		if accumulates(&b.table.Open[s.column]) {
			total += len(s.value.S)
		}
	}
	for i := range b.plan.edits {
		total += b.plan.edits[i].size
	}
	return total
}

// rowSizes returns the length of a row's merged values before and after the planned write.
func (b *Batch) rowSizes(row *Row) (before, after int) {
	for column := range row.Values {
		before += b.mergedSize(row, column)
	}
	after = before + b.plannedBytes()
	for _, s := range b.plan.steps {
		after -= b.mergedSize(row, s.column)
	}
	return before, after
}

// mergedSize returns what a column now counts toward maxRowBytes.
func (b *Batch) mergedSize(row *Row, column int) int {
	if !row.Exists() || !accumulates(&b.table.Open[column]) {
		return 0
	}
	if open := row.document(column); open != nil {
		return open.size()
	}
	return len(row.Values[column].S)
}

// compactStored removes the spaces that a database puts in JSON, so that
// a value has the same length whether it was loaded or merged in this batch.
func (b *Batch) compactStored(row *Row) {
	if !row.Exists() || b.documentsOf(row).compacted {
		return
	}
	row.documents.compacted = true
	for column, stored := range row.Values {
		c := &b.table.Open[column]
		isMergedJSON := c.Type == table.JSON && accumulates(c)
		isStillText := stored.State == table.Present && row.document(column) == nil
		if !isMergedJSON || !isStillText {
			continue
		}
		// A value that cannot be compacted counts as it is.
		text, err := storedText(c, stored)
		if err == nil && len(text) < len(stored.S) {
			b.put(row, column, new(table.S(text)))
		}
	}
}
