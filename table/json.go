package table

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"unsafe"

	"github.com/cockroachdb/apd/v3"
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

// view returns bytes that will not change as a string, without a copy.
func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// A scanner reads JSON in place: the values that it returns are parts of its input.
type scanner struct {
	jsontext.Decoder
	// The library reads a bytes.Buffer without copying or changing it.
	input bytes.Buffer
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func (s *scanner) start(text string, options ...jsontext.Options) {
	s.input = *bytes.NewBuffer(unsafe.Slice(unsafe.StringData(text), len(text)))
	s.Reset(&s.input, options...)
}

func (s *scanner) value() (string, error) {
	raw, err := s.ReadValue()
	return view(raw), err
}

func scan(text string, options ...jsontext.Options) *scanner {
	s := scanners.Get().(*scanner)
	s.start(text, options...)
	return s
}

func (s *scanner) release() {
	s.start("")
	scanners.Put(s)
}

var allowDuplicates = jsontext.AllowDuplicateNames(true)

// Items yields the items of a well-formed JSON array.
func Items(array string) iter.Seq[string] {
	return func(yield func(string) bool) {
		s := scan(array, allowDuplicates)
		defer s.release()
		for _, err := s.ReadToken(); err == nil && s.PeekKind() != ']'; {
			var item string
			if item, err = s.value(); err == nil && !yield(item) {
				return
			}
		}
	}
}

// Members yields the names and values of a well-formed JSON object.
func Members(object string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		s := scan(object, allowDuplicates)
		defer s.release()
		for _, err := s.ReadToken(); err == nil && s.PeekKind() == '"'; {
			name, _ := s.value() // If this fails, so does the next.
			var value string
			if value, err = s.value(); err == nil && !yield(Unquote(name), value) {
				return
			}
		}
	}
}

func (f *Field) parseJSON(text string) (Value, error) {
	if f.Element != nil {
		return f.Element.parseArray(text)
	}
	compact, err := CompactJSON(text)
	if err == nil && IsJSONNumber(compact) {
		err = f.checkSignificant(compact)
	}
	return S(compact), err
}

// parseArray brings each item of a JSON array to the element's type.
func (f *Field) parseArray(text string) (Value, error) {
	if !strings.HasPrefix(text, "[") {
		return Value{}, errors.New("is not an array")
	}
	var items []byte
	for item := range Items(text) {
		value := NullValue
		if item != "null" {
			var err error
			if value, err = f.decodeValue(item); err != nil {
				return Value{}, fmt.Errorf("has an item that does not fit: %w", err)
			}
		}
		if items = f.AppendJSON(append(items, ','), value); len(items) > MaxDocumentBytes {
			return Value{}, ErrDocumentSize
		}
	}
	return S("[" + strings.TrimPrefix(view(items), ",") + "]"), nil
}

// CompactJSON checks a JSON value against the limits, and spells it in the one way that
// survives a database: no spaces, no exponents and the fewest escapes. Order is kept.
func CompactJSON(text string) (string, error) {
	s := scan(text)
	defer s.release()
	out := make([]byte, 0, len(text))
	for {
		kind := s.PeekKind()
		if parent, length := s.StackIndex(s.StackDepth()); length > 0 && kind != '}' && kind != ']' {
			out = append(out, separator(parent, length))
		}
		var err error
		switch out, err = s.appendToken(out, kind); {
		case err != nil:
			return "", err
		case s.StackDepth() > MaxNesting:
			return "", fmt.Errorf("is nested more than %d deep", MaxNesting)
		case len(out) > MaxDocumentBytes:
			return "", ErrDocumentSize
		case s.StackDepth() > 0:
		case strings.Trim(text[s.InputOffset():], " \t\r\n") != "":
			return "", errors.New("is more than one JSON value")
		default:
			return view(out), nil
		}
	}
}

func separator(parent jsontext.Kind, tokensBefore int64) byte {
	if parent == '{' && tokensBefore%2 == 1 {
		return ':'
	}
	return ','
}

func (s *scanner) appendToken(out []byte, kind jsontext.Kind) ([]byte, error) {
	if kind != '"' && kind != '0' {
		token, err := s.ReadToken()
		if err != nil {
			return nil, fmt.Errorf("is not valid JSON: %s", syntaxReason(err))
		}
		return append(out, token.String()...), nil
	}
	raw, err := s.value()
	switch {
	case err != nil:
		return nil, fmt.Errorf("is not valid JSON: %s", syntaxReason(err))
	case kind == '"' && strings.IndexByte(raw, '\\') >= 0:
		text := Unquote(raw)
		if strings.IndexByte(text, 0) >= 0 {
			return nil, errNUL
		}
		return AppendString(out, text), nil
	case kind == '0' && (len(raw) > MaxDigits || strings.ContainsAny(raw, "eE-")):
		var d apd.Decimal
		if parseNumber(&d, raw) != nil {
			return nil, errTooLong
		}
		return append(out, plain(&d)...), nil
	default:
		return append(out, raw...), nil
	}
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
