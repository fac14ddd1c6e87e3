package merger

import (
	"fmt"
	"unsafe"

	"mergeq/table"
)

// A document is a JSON value kept so that merging a write costs the size of the write and
// not that of the value. It takes at most about 8 times its text, however small its parts are.
type document interface {
	// plan prepares to merge compact JSON of the right shape, and changes nothing. It returns
	// the edit, after which the document keeps no part of the operand, and the size after it.
	plan(operand string) (edit func(), size int, err error)
	// size returns the length of the value's text.
	size() int
	appendTo(out []byte) []byte
	// footprint returns the memory that the document holds.
	footprint() int
}

// textOf returns a document as compact JSON.
func textOf(d document) string {
	text := d.appendTo(make([]byte, 0, d.size()))
	return unsafe.String(unsafe.SliceData(text), len(text)) // Nothing else has the bytes, which may be many.
}

// openDocument turns a column's stored value, which may be null, into its rule's document.
func (r *rule) openDocument(c *table.Column, stored table.Value) (document, error) {
	text, err := storedText(c, stored)
	if err != nil {
		return nil, fmt.Errorf("the stored value %w", err)
	}
	if text != "null" && r.CheckJSON != nil && r.CheckJSON(text) != nil {
		return nil, unmergeable(c, text)
	}
	return r.newDocument(c, text), nil
}

// storedText spells a stored value as a write would.
func storedText(c *table.Column, stored table.Value) (string, error) {
	switch {
	case stored.State != table.Present:
		return "null", nil
	case c.Element != nil: // Its items were spelled by their type when it was loaded.
		return stored.S, nil
	default:
		return table.CompactJSON(stored.S)
	}
}

func unmergeable(c *table.Column, stored string) error {
	return fmt.Errorf(`the stored value %.60q cannot merge by %q: replace it with "$op": "set"`, stored, c.Rule.Name)
}
