package table

import (
	"bytes"
	"fmt"
	"iter"
	"strings"
	"sync"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits on JSON values.
const (
	MaxNesting = 64
	// MaxDocumentBytes bounds a value once its exponents are written out or writes have added to it.
	MaxDocumentBytes = 16 << 20
)

// ErrDocumentSize means that a JSON value would pass MaxDocumentBytes.
var ErrDocumentSize = fmt.Errorf("would grow past %d MiB", MaxDocumentBytes>>20)

// view returns bytes as a string, without a copy. They must not change while the string lives.
func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// A scanner reads JSON in place: the values that it returns are parts of its input.
type scanner struct {
	jsontext.Decoder
	// input is a bytes.Buffer because the library reads one without copying or changing it.
	input bytes.Buffer
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

// newScanner returns a scanner at the start of text. Release it when done.
func newScanner(text string, options ...jsontext.Options) *scanner {
	s := scanners.Get().(*scanner)
	s.start(text, options...)
	return s
}

func (s *scanner) start(text string, options ...jsontext.Options) {
	s.input = *bytes.NewBuffer(unsafe.Slice(unsafe.StringData(text), len(text)))
	s.Reset(&s.input, options...)
}

// value reads the next whole value, or the name of a member, as it stands in the text.
func (s *scanner) value() (string, error) {
	raw, err := s.ReadValue()
	return view(raw), err
}

func (s *scanner) release() {
	s.start("") // A pooled scanner must not keep its text alive.
	scanners.Put(s)
}

var allowDuplicates = jsontext.AllowDuplicateNames(true)

// Items yields the items of a well-formed JSON array, and nothing for any other value.
func Items(array string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := enter(array, '['); i < len(array) && !isCloser(array[i]); {
			end := skipValue(array, i)
			if !yield(array[i:end]) {
				return
			}
			i = skipSeparators(array, end)
		}
	}
}

// Members yields the names, without their quotes, and the values of a well-formed JSON object, and nothing for any other value.
func Members(object string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for i := enter(object, '{'); byteAt(object, i) == '"'; {
			nameEnd := skipString(object, i)
			start := skipSeparators(object, nameEnd)
			end := skipValue(object, start)
			if start == end || !yield(Unquote(object[i:nameEnd]), object[start:end]) {
				return
			}
			i = skipSeparators(object, end)
		}
	}
}

// Unquote returns the text of a well-formed JSON string, and any other JSON value as it is.
func Unquote(raw string) string {
	if raw[0] != '"' {
		return raw
	}
	if strings.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, raw) // The decoder has validated it.
	return view(text)
}

// syntaxReason drops the library's prefix from its message.
func syntaxReason(err error) string { return strings.TrimPrefix(err.Error(), "jsontext: ") }

// IsJSONNumber reports whether a well-formed JSON value is a number.
func IsJSONNumber(value string) bool { return value[0] == '-' || ('0' <= value[0] && value[0] <= '9') }

// OneLine removes the line breaks from JSON, where they can only stand between tokens.
func OneLine(text string) string {
	if strings.IndexByte(text, '\n') < 0 && strings.IndexByte(text, '\r') < 0 {
		return text
	}
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r", ""), "\n", "")
}
