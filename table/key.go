package table

import (
	"encoding/binary"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"
)

// MaxKeyBytes is the size of the longest key, below what PostgreSQL can index.
const MaxKeyBytes = 2048

// appendKey appends one part of a canonical key. Values that the database holds equal
// give equal bytes, and integers, times and text sort as they do in a binary index.
// Partitions and remembered deletes depend on this encoding, so it never changes.
func (f *Field) appendKey(key []byte, v Value) []byte {
	switch f.Type {
	case Text:
		key = append(key, f.fold(v.S)...)
		return append(key, 0)
	case Decimal:
		key = append(key, TrimFraction(v.S)...)
		return append(key, 0)
	case UUID:
		return append(key, v.S...)
	case Bytes:
		// Bytes can hold a zero, so they go after their length and have no terminator.
		key = binary.AppendUvarint(key, uint64(len(v.S)))
		return append(key, v.S...)
	default:
		// With the sign bit flipped, negative numbers sort before the others.
		const signBit = 1 << 63
		return binary.BigEndian.AppendUint64(key, uint64(v.N)^signBit)
	}
}

// fold returns the same text for all those that the field's collation holds equal.
// A text that only the database can fold stays as it is, until Table.CollateKeys replaces the key.
func (f *Field) fold(text string) string {
	switch f.Folding {
	case FoldUnicode:
		return strings.ToLower(text)
	case FoldASCII:
		return strings.Map(lowerASCII, text)
	case FoldSpaces:
		return strings.TrimRight(text, " ")
	case FoldCollated:
		return f.Collation.fold(text)
	default:
		return text
	}
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

// asKey returns the value to store in a key column. It turns 1.50 into 1.5 and -0 into 0,
// because a database that compares what it was given would hold those apart.
func (f *Field) asKey(v Value) Value {
	switch {
	case f.Type == Decimal && f.Precision == 0:
		return S(TrimFraction(v.S))
	case f.Type == Float && v.Float() == 0:
		return F(0)
	default:
		return v
	}
}

// Partition returns the partition that a canonical key is queued in.
func (s *StreamSettings) Partition(key string) int {
	if s.Partitions <= 1 {
		return 0
	}
	return int(xxh3.HashString(key) % uint64(s.Partitions))
}

// ParseKey reads a key from the text of its parts. It returns a row that holds only the
// key, and the key's canonical form. If the table HasCollatedKey, that comes from CollateKey instead.
func (t *Table) ParseKey(parts []string) (Row, string, error) {
	if len(parts) != len(t.Key) {
		return nil, "", fmt.Errorf("the key is %q, so it takes %d values, not %d", t.Key, len(t.Key), len(parts))
	}
	return t.ParseKeyPrefix(parts)
}

// ParseKeyPrefix is ParseKey for the key's first columns. There must be no more parts than the key has.
func (t *Table) ParseKeyPrefix(parts []string) (Row, string, error) {
	row := make(Row, len(t.Open))
	var key []byte
	for i, index := range t.KeyColumns[:len(parts)] {
		c := &t.Open[index]
		value, err := c.Parse(parts[i])
		if err != nil {
			return nil, "", fmt.Errorf("column %q: %w", c.Name, err)
		}
		row[index] = c.asKey(value)
		key = c.appendKey(key, row[index])
	}
	return row, string(key), nil
}

// keyWriteOf returns a write that has only the key of a row.
func (t *Table) keyWriteOf(row Row) Write {
	values := make([]Value, len(t.KeyColumns))
	for i, column := range t.KeyColumns {
		values[i] = row[column]
	}
	w, _ := t.keyWrite(values)
	return w
}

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

// keyWrite returns the write of some values, one for each of the key's columns, and whether all are present.
func (t *Table) keyWrite(values []Value) (w Write, whole bool) {
	var key []byte
	for i, column := range t.KeyColumns {
		if values[i].State != Present {
			return Write{}, false
		}
		c := &t.Open[column]
		value := c.asKey(values[i])
		w.Cells = append(w.Cells, Cell{Column: column, Value: value})
		key = c.appendKey(key, value)
	}
	w.Key = string(key)
	return w, true
}
