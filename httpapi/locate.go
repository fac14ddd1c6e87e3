package httpapi

import (
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"time"

	"mergeq/input/jsonseq"
	"mergeq/service/fault"
	"mergeq/table"
)

// The intake names a refused write by its index. This file finds its line, and its envelope, in what was sent.

// A lineError places a refused write by its line, as suits a file, and not by its index.
type lineError struct {
	line    int
	invalid *table.WriteError
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.invalid.Detail()) }
func (e *lineError) Unwrap() error { return e.invalid }

// lineFault returns the refusal of the write on a line.
func lineFault(line int, invalid *table.WriteError) error {
	f := fault.New(fault.InvalidWrite, "%w", &lineError{line, invalid})
	f.Facts.Line = line
	f.Facts.Column = invalid.Column
	return f
}

// csvHeader matches a first line with a separator, and no JSON before that.
var csvHeader = regexp.MustCompile(`^[^\s{[][^\r\n{[]*[,;\t|]`)

// locateInJSON adds the line to the refusal of a write, and returns any other error as it is.
// It also adds the reason alone, for a client that cuts a file into requests and counts the lines itself.
func locateInJSON(router *table.Router, text []byte, err error) error {
	invalid, ok := errors.AsType[*table.WriteError](err)
	if !ok {
		return err
	}
	f := fault.Of(invalid)
	f.Facts.Reason = invalid.Detail()
	object := invalid.Index
	if router.Envelope != "" {
		object = envelopeOf(router, text, invalid.Index)
		f.Facts.Envelope = &object
	}
	f.Facts.Line = lineOf(text, object)
	switch {
	case csvHeader.Match(text):
		f.Err = fmt.Errorf(`%w; if this is CSV, send it with "Content-Type: text/csv"`, invalid)
	case f.Facts.Line > 1:
		f.Err = fmt.Errorf("line %d, %w", f.Facts.Line, invalid)
	}
	return f
}

// lineOf returns the line, from 1, on which one of a body's objects begins.
func lineOf(body []byte, index int) int {
	offset, _ := jsonseq.Find(body, index)
	return 1 + jsonseq.LineBreaks(body[:offset])
}

// envelopeOf returns the index, among a body's objects, of the one that holds the write with an index.
func envelopeOf(router *table.Router, body []byte, index int) int {
	decoder := router.NewDecoder()
	defer decoder.Release()
	decoder.Incoming = true
	_, objects := jsonseq.Find(body, math.MaxInt) // This leaves a plain sequence, which can be cut anywhere.
	var write table.RoutedWrite
	for object := range objects {
		end, _ := jsonseq.Find(body, 1)
		decoder.Start(body[:end], time.Now())
		for ; ; index-- {
			err := decoder.Next(&write, nil)
			if errors.Is(err, io.EOF) {
				break
			}
			if index == 0 {
				return object
			}
		}
		body = body[end:]
	}
	return objects
}
