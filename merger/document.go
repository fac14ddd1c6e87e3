package merger

import (
	"fmt"

	"mergeq/table"
)

// A document is a JSON value kept in parts, so that merging a write costs the size of
// the write and not that of the value.
type document interface {
	// plan prepares to merge compact JSON of the right shape, and keeps no part of it.
	// It returns the edit, and the length that the value's text will have after it.
	plan(operand string) (edit func(), size int, err error)
	appendTo(out []byte) []byte
	// footprint estimates the memory that the document holds.
	footprint() int
}

// partOverhead estimates the memory that an item or member takes beyond its text.
const partOverhead = 64

func openDocument(c *table.Column, stored table.Value) (document, error) {
	text, err := storedText(c, stored)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the stored value %w", err)
	case c.Rule == table.Patch:
		return parseNode(text), nil
	case c.Rule == table.Sum && (text == "null" || table.IsTally(text)):
		return tally{parseNode(text)}, nil
	case c.Rule != table.Sum && (text == "null" || text[0] == '['):
		return newList(c, text), nil
	}
	return nil, unmergeable(c, text)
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
	return fmt.Errorf(`the stored value %.60q cannot merge by %q: replace it with "$op": "set"`, stored, c.Rule)
}

// enclosed returns the length of an array or object whose parts, each with a comma, take so many bytes.
func enclosed(parts int) int { return max(parts+1, 2) }

// memberSize is the length of a member's name with its quotes, colon and comma.
func memberSize(name string) int {
	var buffer [64]byte
	return len(table.AppendString(buffer[:0], name)) + 2
}
