package table

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// HasKey reports whether any write in some text has a canonical key, as ParseKey returns one.
// It is for rejects, so it overlooks all that is wrong with the other fields, and reads
// text that is not valid JSON as far as it can.
func (t *Table) HasKey(text, key string) bool {
	s := scan(strings.TrimPrefix(text, "\ufeff"), allowDuplicates, jsontext.AllowInvalidUTF8(true))
	defer s.release()
	for {
		var err error
		switch s.PeekKind() {
		case '{':
			var row Row
			row, err = t.readKeyColumns(s)
			if t.rowHasKey(row, key) {
				return true
			}
		case '[', ']':
			_, err = s.ReadToken()
		default:
			_, err = s.value()
		}
		if err != nil {
			return false
		}
	}
}

// readKeyColumns reads an object, and returns its values for the key's columns, in the key's order.
// After an error, it returns those that came before it.
func (t *Table) readKeyColumns(s *scanner) (Row, error) {
	values := make(Row, len(t.KeyColumns))
	if _, err := s.ReadToken(); err != nil {
		return values, err
	}
	for s.PeekKind() == '"' {
		name, err := s.value()
		if err != nil {
			return values, err
		}
		raw, err := s.value()
		if err != nil {
			return values, err
		}
		for i, column := range t.KeyColumns {
			if t.Open[column].Name == Unquote(name) {
				values[i] = t.Open[column].decodeLeniently(raw)
			}
		}
	}
	_, err := s.ReadToken()
	return values, err
}

// decodeLeniently also takes a number for text, and a time for an epoch. Anything else that does not fit is absent.
func (c *Column) decodeLeniently(raw string) Value {
	value, err := c.decode(raw)
	if err != nil {
		value, err = c.Parse(Unquote(raw))
	}
	if err != nil {
		return Value{}
	}
	return value
}

func (t *Table) rowHasKey(values Row, key string) bool {
	var found []byte
	for i, column := range t.KeyColumns {
		if values[i].State != Present {
			return false
		}
		c := &t.Open[column]
		found = c.appendKey(found, c.asKey(values[i]))
	}
	return string(found) == key
}
