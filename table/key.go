package table

import (
	"encoding/binary"
	"fmt"
	"strings"

	"mergeq/internal/plural"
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

// ParseKey reads a key from the text of its parts. It returns a row that holds only the
// key, and the key's canonical form. If the table HasCollatedKey, that comes from CollateKey instead.
func (t *Table) ParseKey(parts []string) (Row, string, error) {
	if len(parts) != len(t.Key) {
		return nil, "", fmt.Errorf("the key is %q, so it takes %s, not %d", t.Key, plural.Count(len(t.Key), "value"), len(parts))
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
