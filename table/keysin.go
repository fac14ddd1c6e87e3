package table

import (
	"iter"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// KeysIn yields a write with only a key for each write in some text whose key can be read. queuedAt is when the
// text was queued, which a key may take. It is for rejects, so it overlooks all that is wrong with the
// other fields, and reads text that is not valid JSON as far as it can.
func (t *Table) KeysIn(text string, queuedAt time.Time) iter.Seq[Write] {
	return func(yield func(Write) bool) {
		visit := func(values []Value) bool {
			w, whole := t.keyWrite(values)
			return !whole || yield(w)
		}
		if t.mapped {
			t.visitMappedKeys(text, queuedAt, visit)
		} else {
			t.visitKeys(text, visit)
		}
	}
}

// visitKeys passes each object's values for the key's columns to visit, until that returns false.
func (t *Table) visitKeys(text string, visit func([]Value) bool) {
	s := newScanner(strings.TrimPrefix(text, byteOrderMark), allowDuplicates, jsontext.AllowInvalidUTF8(true))
	defer s.release()
	for {
		var err error
		switch s.PeekKind() {
		case '{':
			var values []Value
			values, err = t.readKeyColumns(s)
			if !visit(values) {
				return
			}
		case '[', ']':
			_, err = s.ReadToken()
		default:
			_, err = s.value()
		}
		if err != nil {
			return
		}
	}
}

// visitMappedKeys is visitKeys for a mapped table. It reads the writes that are well-formed, up to the first that is not.
func (t *Table) visitMappedKeys(text string, queuedAt time.Time, visit func([]Value) bool) {
	d := t.router.NewDecoder()
	defer d.Release()
	d.Start([]byte(text), queuedAt)
	for {
		raw, err := d.sequence.next()
		if err != nil {
			return
		}
		if raw[0] != '{' {
			continue
		}
		d.paths.read(raw)
		if !visit(d.mappers[0].keyValues(queuedAt)) {
			return
		}
	}
}

// readKeyColumns reads an object, and returns its values for the key's columns, in the key's order.
// After an error, it returns those that came before it.
func (t *Table) readKeyColumns(s *scanner) ([]Value, error) {
	values := make([]Value, len(t.KeyColumns))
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

// keyValues returns what the current write gives the columns of the key, for KeysIn. It overlooks all else.
func (m *mapper) keyValues(queuedAt time.Time) []Value {
	values := make([]Value, len(m.table.KeyColumns))
	for i, column := range m.table.KeyColumns {
		c := &m.table.Open[column]
		switch raw := m.input(column); {
		case c.source.queuedAt:
			values[i] = N(queuedAt.UnixMicro())
		case isMissing(raw) || raw == repeated:
			// The value stays absent.
		case c.source.readsTime():
			values[i], _ = c.decodeInput(raw) // An error leaves it absent.
		default:
			values[i] = c.decodeLeniently(raw)
		}
		if c.source.readsTime() && values[i].State == Present {
			values[i], _ = c.timeValue(values[i].N, &m.periods[column])
		}
	}
	return values
}
