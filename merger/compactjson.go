package merger

import (
	"errors"

	"mergeq/table"
)

// The functions here take apart compact JSON that table.CompactJSON has checked already. They hold nothing
// for each part, so a value of millions of parts costs no memory to walk. A JSON library would check the text
// again, need a decoder for each level of nesting, and not start in the middle of a text, as a document must.

func isObject(value string) bool { return value[0] == '{' }

// inside returns the members of an object, or the items of an array, with the commas between them.
func inside(value string) string { return value[1 : len(value)-1] }

// cutMember splits the first of some members from the rest. The name keeps its quotes:
// compact JSON writes each string in one way, so names can be compared as they stand.
func cutMember(members string) (name, value, rest string) {
	nameEnd := stringEnd(members)
	value, rest = cutItem(members[nameEnd+len(":"):])
	return members[:nameEnd], value, rest
}

// cutItem splits the first of some values from the rest, and drops the comma between them.
func cutItem(items string) (item, rest string) {
	end := itemEnd(items)
	return items[:end], items[min(end+len(","), len(items)):]
}

// itemEnd returns the length of the first of some values with commas between them.
func itemEnd[T string | []byte](items T) int {
	depth := 0
	for i := 0; i < len(items); i++ {
		switch items[i] {
		case '"':
			i += stringEnd(items[i:]) - 1
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case ',':
			if depth == 0 {
				return i
			}
		}
	}
	return len(items)
}

// stringEnd returns the length of the JSON string that a text begins with, quotes included.
func stringEnd[T string | []byte](text T) int {
	i := 1
	for text[i] != '"' {
		if text[i] == '\\' {
			i++
		}
		i++
	}
	return i + 1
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
		length += itemEnd([]byte(t[length:])) + len(",")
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
