// Package jsonseq finds where each write begins and ends in JSON input, without decoding it.
// The input is objects, arrays of objects, or any sequence of the two, which includes NDJSON.
// A string counts as a write too, though an invalid one, since package sheet makes one of a row that it cannot read.
//
// A Cutter divides a stream into requests of whole writes. Find and LineBreaks turn the index of a write
// into the line that an error should name. Cutter and Find both overwrite the brackets and commas of
// arrays with spaces, in the caller's buffer. What remains is a plain sequence of objects, which can
// be cut after any of them, and in which each keeps its offset and its line.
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

// An arrayState is where a Cutter stands among the brackets and commas of an array of writes.
type arrayState uint8

const (
	outsideArray arrayState = iota
	afterBracket
	afterWrite
	afterComma
)

// A Cutter goes through a stream of writes, which may come in pieces. The zero Cutter is ready to use.
type Cutter struct {
	state arrayState
	// input and decoder are reused for each write.
	input   bytes.Buffer
	decoder jsontext.Decoder
}

// InArray reports whether an array is open.
func (c *Cutter) InArray() bool { return c.state != outsideArray }

// Cut returns how many bytes at the start of text are whole writes. The next call must begin with the rest.
// The error is never nil. It is ErrIncomplete if the rest only needs more input, and otherwise a syntax error there.
func (c *Cutter) Cut(text []byte) (whole int, err error) {
	if !c.InArray() {
		whole = LastBoundary(text)
	}
	for {
		_, end, err := c.next(text, whole)
		if err != nil {
			return whole, err
		}
		whole = end
	}
}

// LastBoundary returns the end of the last write that is followed by another at the start of a line, or 0.
//
// It parses nothing, which makes NDJSON cheap to cut. A string cannot hold a line break, and inside an array
// or an object a comma would be due. So in valid JSON, only two writes meet as "}", a line break and "{".
func LastBoundary(text []byte) int {
	for {
		lineBreak := bytes.LastIndex(text, []byte("\n{"))
		if lineBreak < 0 {
			return 0
		}
		text = bytes.TrimRight(text[:lineBreak], Space)
		if bytes.HasSuffix(text, []byte("}")) {
			return len(text)
		}
	}
}

// next finds the first write at or after an offset. After an error, start is where the fault begins.
func (c *Cutter) next(text []byte, from int) (start, end int, err error) {
	start = c.skipSeparators(text, from)
	switch {
	case start == len(text):
		return start, 0, ErrIncomplete
	case c.state == afterWrite:
		return start, 0, errors.New("not valid JSON: a comma or ] is missing")
	case c.state == afterComma && text[start] == ']':
		return start, 0, errors.New("not valid JSON: there is a comma after the last write")
	case text[start] != '{' && text[start] != '"':
		line, _, _ := bytes.Cut(text[start:], []byte("\n"))
		return start, 0, fmt.Errorf("%.40q is not a JSON object", bytes.TrimSpace(line))
	}
	length, err := c.valueLength(text[start:])
	if err != nil {
		return start, 0, err
	}
	if c.InArray() {
		c.state = afterWrite
	}
	return start, start + length, nil
}

// skipSeparators moves past all that may stand between writes, and returns the offset of what follows.
// It overwrites the brackets and commas that it passes with spaces.
func (c *Cutter) skipSeparators(text []byte, from int) int {
	for i := from; i < len(text); i++ {
		b := text[i]
		if strings.IndexByte(Space, b) >= 0 {
			continue
		}
		switch {
		case b == '[' && c.state == outsideArray:
			c.state = afterBracket
		case b == ',' && c.state == afterWrite:
			c.state = afterComma
		case b == ']' && (c.state == afterBracket || c.state == afterWrite):
			c.state = outsideArray
		default:
			return i
		}
		text[i] = ' '
	}
	return len(text)
}

// valueLength returns the length of the JSON value that text begins with.
func (c *Cutter) valueLength(text []byte) (int, error) {
	c.input = *bytes.NewBuffer(text) // The decoder reads a bytes.Buffer in place, and would copy from any other reader.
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

// Find returns the offset at which the write with an index begins, and how many writes come before that offset.
// If the text ends or stops being valid before that write, the offset is where it does. Find changes text as a Cutter does.
func Find(text []byte, index int) (offset, before int) {
	var c Cutter
	from := 0
	for {
		start, end, err := c.next(text, from)
		if err != nil || before == index {
			return start, before
		}
		from = end
		before++
	}
}

// LineBreaks counts LF, CR and CRLF, each as one.
func LineBreaks(text []byte) int {
	breaks := bytes.Count(text, []byte("\n"))
	if returns := bytes.Count(text, []byte("\r")); returns > 0 {
		breaks += returns - bytes.Count(text, []byte("\r\n"))
	}
	return breaks
}
