package table

import (
	"encoding/binary"
	"fmt"
	"strings"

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
		return append(append(key, f.fold(v.S)...), 0)
	case Decimal:
		return append(append(key, TrimFraction(v.S)...), 0)
	case UUID:
		return append(key, v.S...)
	case Bytes:
		return append(binary.AppendUvarint(key, uint64(len(v.S))), v.S...)
	default:
		return binary.BigEndian.AppendUint64(key, uint64(v.N)^1<<63)
	}
}

func (f *Field) fold(text string) string {
	switch f.Folding {
	case FoldUnicode:
		return strings.ToLower(text)
	case FoldASCII:
		return strings.Map(func(r rune) rune {
			if 'A' <= r && r <= 'Z' {
				return r + 'a' - 'A'
			}
			return r
		}, text)
	default:
		return text
	}
}

// asKey picks one spelling of a number, for databases that compare what they were given.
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
func (t *Table) Partition(key string) int {
	if t.Partitions == 1 {
		return 0
	}
	return int(xxh3.HashString(key) % uint64(t.Partitions))
}

// ParseKey reads a key from the text of its parts. It returns a row that holds only the
// key, and the key's canonical form.
func (t *Table) ParseKey(parts []string) (Row, string, error) {
	if len(parts) != len(t.Key) {
		return nil, "", fmt.Errorf("the key is %q, so it takes %d values, not %d", t.Key, len(t.Key), len(parts))
	}
	row, key := make(Row, len(t.Open)), []byte{}
	for i, index := range t.KeyColumns {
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
