package merger

import (
	"errors"
	"unsafe"

	"mergeq/table"
)

// The functions here take apart compact JSON that table.CompactJSON has checked already. They hold nothing
// for each part, so a value of millions of parts costs no memory to walk. A JSON library would check the text
// again, need a decoder for each level of nesting, and not start in the middle of a text, as a document must.

// view returns bytes as a string, without a copy. They must not change while the string lives.
func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

func isObject(value string) bool { return value[0] == '{' }

// inside returns the members of an object, or the items of an array, with the commas between them.
func inside(value string) string { return value[1 : len(value)-1] }

// cutMember splits the first of some members from the rest. The name keeps its quotes:
// compact JSON writes each string in one way, so names can be compared as they stand.
func cutMember(members string) (name, value, rest string) {
	nameEnd := table.ValueLength(members)
	value, rest = cutItem(members[nameEnd+len(":"):])
	return members[:nameEnd], value, rest
}

// cutItem splits the first of some values from the rest, and drops the comma between them.
func cutItem(items string) (item, rest string) {
	end := table.ValueLength(items)
	return items[:end], items[min(end+len(","), len(items)):]
}

// enclosedSize returns the length of an array or object whose parts, each with a comma, take so many bytes.
func enclosedSize(parts int) int {
	if parts == 0 {
		return len("[]")
	}
	return parts - len(",") + len("[]")
}

var errNotArray = errors.New("is not an array")

// checkArray is the CheckJSON of the rules that merge arrays.
func checkArray(value string) error {
	if value[0] != '[' {
		return errNotArray
	}
	return nil
}

// An itemText is the items of an array as one text, with a comma after each.
type itemText []byte

// with appends an item, in the manner of the built-in append.
func (t itemText) with(item string) itemText {
	t = append(t, item...)
	return append(t, ',')
}

// skip returns the length of the first count items.
func (t itemText) skip(count int) int {
	length := 0
	for range count {
		length += table.ValueLength(view(t[length:])) + len(",")
	}
	return length
}

// appendTo appends the items as a JSON array.
func (t itemText) appendTo(out []byte) []byte {
	out = append(out, '[')
	if len(t) > 0 {
		out = append(out, t[:len(t)-len(",")]...)
	}
	return append(out, ']')
}

// readItems returns the items of a JSON array, and their number.
func readItems(array string) (items itemText, count int) {
	items = make(itemText, 0, len(array))
	for item := range table.Items(array) {
		items = items.with(item)
		count++
	}
	return items, count
}
