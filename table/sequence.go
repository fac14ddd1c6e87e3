package table

import (
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// byteOrderMark is ignored at the start of a text.
const byteOrderMark = "\ufeff"

// A sequence finds the writes in JSON objects, arrays of them, or any series of the two.
// Its errors are io.EOF and a Malformed *WriteError.
type sequence struct {
	json scanner
	text string
	// index counts the writes before the current one.
	index int
}

func (s *sequence) start(text []byte) {
	s.text = strings.TrimPrefix(view(text), byteOrderMark)
	s.index = -1
	// A repeated name is the fault of one write, and not of the whole text, so the decoders look for those.
	s.json.start(s.text, allowDuplicates)
}

// more reports whether another write begins.
func (s *sequence) more() bool {
	kind, err := s.advance()
	return err == nil && kind != 0
}

// next returns the next write undecoded, or whatever stands where one should.
func (s *sequence) next() (string, error) {
	s.index++
	if _, err := s.advance(); err != nil {
		return "", err
	}
	return s.readWhole()
}

// advance moves to the next write, into or out of an array of them, and returns its kind.
// The kind is 0 at the end of the text, and where that is malformed.
func (s *sequence) advance() (jsontext.Kind, error) {
	for {
		kind := s.json.PeekKind()
		opensArray := kind == '[' && s.json.StackDepth() == 0
		if !opensArray && kind != ']' {
			return kind, nil
		}
		if _, err := s.json.ReadToken(); err != nil {
			return kind, s.malformed("", err)
		}
	}
}

// readWhole returns the next JSON value undecoded.
func (s *sequence) readWhole() (string, error) {
	raw, err := s.json.value()
	if err == nil {
		return raw, nil
	}
	if errors.Is(err, io.EOF) {
		return "", io.EOF
	}
	return "", s.malformed("", err)
}

// malformed returns the fault of text that is not JSON.
func (s *sequence) malformed(column string, err error) error {
	return &WriteError{
		Index:     s.index,
		Column:    strings.Clone(column),
		Reason:    "not valid JSON: " + syntaxReason(err),
		Cause:     "not valid JSON",
		Malformed: true,
	}
}

// skip calls next so many times, or until it fails.
func skip(writes int, next func() (string, error)) error {
	for range writes {
		if _, err := next(); err != nil {
			return err
		}
	}
	return nil
}

// An envelopeSequence is a sequence in which an object with an array at a path stands for the items of that array.
type envelopeSequence struct {
	sequence
	// opens is false if the text has no envelopes.
	opens bool
	paths pathReader
	node  int

	// items is the rest of the open envelope's array, from its next item, or "" if it has none left.
	items string
	// peeked and peekErr are what more found, and next has yet to return.
	peeked  string
	peekErr error
}

func (s *envelopeSequence) start(text []byte, opens bool) {
	s.sequence.start(text)
	s.paths.reset()
	s.opens = opens
	s.items = ""
	s.peeked = ""
	s.peekErr = nil
}

func (s *envelopeSequence) more() bool {
	if !s.opens {
		return s.sequence.more()
	}
	// Envelopes may be empty, so only reading on can tell.
	if s.peeked == "" && s.peekErr == nil {
		s.peeked, s.peekErr = s.nextItem()
	}
	return s.peekErr == nil
}

func (s *envelopeSequence) next() (string, error) {
	if !s.opens {
		return s.sequence.next()
	}
	s.more()
	raw := s.peeked
	s.peeked = ""
	return raw, s.peekErr
}

func (s *envelopeSequence) nextItem() (string, error) {
	for s.items == "" {
		raw, err := s.sequence.next()
		if err != nil || raw[0] != '{' {
			return raw, err
		}
		s.paths.read(raw)
		array := s.paths.values[s.node]
		if array == repeated {
			const reason = "the envelope is given twice"
			return "", &WriteError{Index: s.index, Reason: reason, Cause: reason, Malformed: true}
		}
		if !strings.HasPrefix(array, "[") {
			return raw, nil
		}
		s.index-- // The envelope is not a write.
		s.keepItems(array[len("["):])
	}
	s.index++
	end := skipValue(s.items, 0)
	item := s.items[:end]
	s.keepItems(s.items[end:])
	return item, nil
}

// keepItems sets items from what follows an item of an array, or its opening bracket.
func (s *envelopeSequence) keepItems(rest string) {
	s.items = rest[skipSeparators(rest, 0):]
	if s.items == "]" {
		s.items = ""
	}
}
