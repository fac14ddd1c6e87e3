package table

import "strings"

// These functions find the ends of values in JSON that has already been validated, which is several times as fast as
// parsing it again. Each takes the index at which something starts, and returns the one that follows it.
// On text that is not JSON they return nonsense, but never an index past its end.

// ValueLength returns the length of the well-formed JSON value that a text begins with. Anything may follow
// a string, an object or an array. Any other value must end the text, or come before a separator or a closing bracket.
func ValueLength(text string) int { return skipValue(text, 0) }

// byteAt returns 0 past the end of the text.
func byteAt(text string, i int) byte {
	if i < len(text) {
		return text[i]
	}
	return 0
}

// isSeparator reports whether a byte outside a string is white space, a comma or a colon.
func isSeparator(b byte) bool { return b <= ' ' || b == ',' || b == ':' }

func isCloser(b byte) bool { return b == '}' || b == ']' }

func skipSeparators(text string, i int) int {
	for i < len(text) && isSeparator(text[i]) {
		i++
	}
	return i
}

func skipString(text string, i int) int {
	for {
		length := strings.IndexByte(text[i+1:], '"')
		if length < 0 {
			return len(text)
		}
		i += 1 + length
		if !isEscaped(text, i) {
			return i + 1
		}
	}
}

// isEscaped reports whether a byte inside a string follows an odd number of backslashes.
func isEscaped(text string, i int) bool {
	escaped := false
	for ; text[i-1] == '\\'; i-- {
		escaped = !escaped
	}
	return escaped
}

// skipToken passes over a string, a number or a literal, or else over one byte.
func skipToken(text string, i int) int {
	if b := text[i]; b == '{' || b == '[' || isCloser(b) || isSeparator(b) {
		return i + 1
	}
	return skipValue(text, i)
}

// enter returns the index of the first member or item of a text that opens with a bracket.
// If the text opens with anything else, it returns the text's length.
func enter(text string, bracket byte) int {
	i := skipSeparators(text, 0)
	if byteAt(text, i) != bracket {
		return len(text)
	}
	return skipSeparators(text, i+1)
}

// skipValue passes over a value inside an object or an array.
func skipValue(text string, i int) int {
	switch byteAt(text, i) {
	case '"':
		return skipString(text, i)
	case '{', '[':
		return skipNested(text, i)
	}
	for i < len(text) && !isSeparator(text[i]) && !isCloser(text[i]) {
		i++
	}
	return i
}

// skipNested passes over an object or an array.
func skipNested(text string, i int) int {
	depth := 0
	for i < len(text) {
		switch text[i] {
		case '"':
			i = skipString(text, i)
			continue
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
		i++
	}
	return i
}
