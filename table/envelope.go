package table

import "strings"

// An envelopeSequence is a sequence in which an object with an array at a path stands for the items of that array.
type envelopeSequence struct {
	sequence
	// opens is false if the text has no envelopes.
	opens bool
	// paths finds the envelope's array, whose path ends at node.
	paths pathReader
	node  int

	// items is the rest of the open envelope's array, from its next item, or "" if it has none left.
	items string
	// peeked and peekErr are what more found, and next has yet to return.
	peeked  string
	peekErr error
}

func (s *envelopeSequence) start(text []byte, validated, opens bool) {
	s.sequence.start(text, validated)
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
	s.more() // This fills in peeked or peekErr.
	raw := s.peeked
	s.peeked = ""
	return raw, s.peekErr
}

// nextItem returns the next item of the open envelope. If that has none left, it reads on
// to the first item of another, or to a write that is in no envelope.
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
