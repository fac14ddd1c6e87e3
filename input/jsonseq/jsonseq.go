// Package jsonseq finds where the writes are in JSON objects, arrays of them, or any sequence of the two.
package jsonseq

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Space is the white space of JSON.
const Space = " \t\r\n"

// ErrIncomplete means that the text ends before another write does.
var ErrIncomplete = errors.New("not valid JSON: it is cut short")

// A place is where a Cutter stands among the brackets and commas of an array.
type place uint8

const (
	outside place = iota
	afterBracket
	afterWrite
	afterComma
)

// A Cutter goes through a stream of writes, which may come in pieces. It overwrites the brackets
// and commas of arrays with spaces, so that the text can be cut after any write and keeps its lines.
type Cutter struct {
	at      place
	input   bytes.Buffer
	decoder jsontext.Decoder
}

// InArray reports whether an array is open.
func (c *Cutter) InArray() bool { return c.at != outside }

// Cut returns how much of text is whole writes. The next call must begin with the rest.
// An error is about what follows them.
func (c *Cutter) Cut(text []byte) (whole int, err error) {
	if !c.InArray() {
		whole = LastSeam(text)
	}
	for {
		_, end, err := c.next(text, whole)
		if err != nil {
			return whole, err
		}
		whole = end
	}
}

// LastSeam spares NDJSON a parse. A string cannot hold a line break, and inside an array or
// object a comma is due, so in valid JSON only writes meet as "}", a line break, "{".
func LastSeam(text []byte) int {
	for end := len(text); ; {
		if end = bytes.LastIndex(text[:end], []byte("\n{")); end < 0 {
			return 0
		}
		if before := bytes.TrimRight(text[:end], Space); bytes.HasSuffix(before, []byte("}")) {
			return len(before)
		}
	}
}

// next finds the first write from an offset. After an error, start is where the trouble begins.
func (c *Cutter) next(text []byte, from int) (start, end int, err error) {
	for start = from; start < len(text) && c.pass(text[start]); start++ {
		if text[start] > ' ' {
			text[start] = ' '
		}
	}
	switch {
	case start == len(text):
		return start, 0, ErrIncomplete
	case c.at == afterWrite:
		return start, 0, errors.New("not valid JSON: a comma or ] is missing")
	case c.at == afterComma && text[start] == ']':
		return start, 0, errors.New("not valid JSON: there is a comma after the last write")
	case text[start] != '{':
		line, _, _ := bytes.Cut(text[start:], []byte("\n"))
		return start, 0, fmt.Errorf("%.40q is not a JSON object", bytes.TrimSpace(line))
	}
	length, err := c.measure(text[start:])
	if err == nil && c.InArray() {
		c.at = afterWrite
	}
	return start, start + length, err
}

// pass moves past a byte, if it may stand here between writes.
func (c *Cutter) pass(b byte) bool {
	switch {
	case b == '[' && c.at == outside:
		c.at = afterBracket
	case b == ',' && c.at == afterWrite:
		c.at = afterComma
	case b == ']' && (c.at == afterBracket || c.at == afterWrite):
		c.at = outside
	default:
		return strings.IndexByte(Space, b) >= 0
	}
	return true
}

func (c *Cutter) measure(text []byte) (int, error) {
	c.input = *bytes.NewBuffer(text) // The library reads a bytes.Buffer in place.
	c.decoder.Reset(&c.input, jsontext.AllowDuplicateNames(true))
	value, err := c.decoder.ReadValue()
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return 0, ErrIncomplete
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return 0, fmt.Errorf("not valid JSON: %w", syntax.Err)
	}
	return len(value), err
}

// Find returns where the write with an index begins. If the text ends or breaks before that,
// it returns that place, and the number of writes before it. It changes text as a Cutter does.
func Find(text []byte, index int) (offset, before int) {
	var c Cutter
	for end := 0; ; before++ {
		var err error
		if offset, end, err = c.next(text, end); err != nil || before == index {
			return offset, before
		}
	}
}

// LineBreaks counts LF, CR and CRLF.
func LineBreaks(text []byte) int {
	breaks := bytes.Count(text, []byte("\n"))
	if returns := bytes.Count(text, []byte("\r")); returns > 0 {
		breaks += returns - bytes.Count(text, []byte("\r\n"))
	}
	return breaks
}
