package table

import (
	"errors"

	"github.com/go-json-experiment/json"
)

// A Literal is a JSON value in a definition, as compact text. It is empty if the definition has none.
type Literal string

// MarshalJSON writes the value as it is.
func (l Literal) MarshalJSON() ([]byte, error) { return []byte(l), nil }

// UnmarshalJSON takes any value within the limits of CompactJSON.
func (l *Literal) UnmarshalJSON(text []byte) error {
	compact, err := CompactJSON(string(text))
	*l = Literal(compact)
	return err
}

// Paths are one path, or a list of them.
type Paths []string

// MarshalJSON writes a single path without a list around it.
func (p Paths) MarshalJSON() ([]byte, error) {
	if len(p) == 1 {
		return json.Marshal(p[0])
	}
	return json.Marshal([]string(p))
}

// UnmarshalJSON takes a string or an array of strings.
func (p *Paths) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		*p = Paths{Unquote(string(text))}
		return nil
	}
	if json.Unmarshal(text, (*[]string)(p)) != nil {
		return errors.New(`must be a path such as "id", or a list of paths`)
	}
	return nil
}

// A Position is a place in a stream's log, in the words that a seek takes, such as "earliest" or an offset.
// This package keeps it and does not read it.
type Position string

// UnmarshalJSON takes a string, or a number for an offset.
func (p *Position) UnmarshalJSON(text []byte) error {
	raw := string(text)
	switch {
	case raw == "null":
		*p = ""
	case raw[0] == '"' || IsJSONNumber(raw):
		*p = Position(Unquote(raw))
	default:
		return errors.New(`must be a position such as "earliest", an offset or a time`)
	}
	return nil
}
