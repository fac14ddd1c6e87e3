package workload

import (
	"fmt"
	"strconv"
	"time"
)

// A Column models its values as integers, whatever its type. That keeps the
// expected table small, and its merge rules independent of the server's.
type Column struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	Merge string `json:"merge,omitempty"`

	draw   func(random uint64) int64        // The value that a write carries.
	format func(out []byte, n int64) []byte // Appends the value as canonical JSON.
}

// fold merges a written value into a stored one, by the column's rule.
func (c Column) fold(stored, written int64) int64 {
	if stored == absent {
		return written
	}
	switch c.Merge {
	case "sum":
		return stored + written
	case "max":
		return max(stored, written)
	case "patch", "union":
		return stored | written
	default:
		return written
	}
}

func number(name, merge string, limit uint64) Column {
	return Column{Name: name, Type: "int", Merge: merge, draw: upTo(limit), format: func(out []byte, n int64) []byte {
		return strconv.AppendInt(out, n, 10)
	}}
}

func text(name, merge, prefix string) Column {
	return Column{Name: name, Type: "text", Merge: merge, draw: upTo(1 << 31), format: func(out []byte, n int64) []byte {
		// An odd multiplier scatters keys without collisions, so that none arrive sorted.
		scattered := uint64(n) * 2654435761 % (1 << 32)
		out = append(append(out, '"'), prefix...)
		return append(strconv.AppendUint(out, scattered, 16), '"')
	}}
}

func timestamp(name, merge string) Column {
	start := time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	return Column{Name: name, Type: "timestamp", Merge: merge, draw: upTo(365 * 24 * 3600), format: func(out []byte, n int64) []byte {
		return appendTime(out, start.Add(time.Duration(n)*time.Second))
	}}
}

// counters is a JSON object whose fields add up.
func counters(name string) Column {
	return Column{Name: name, Type: "json", Merge: "sum", draw: upTo(9), format: func(out []byte, n int64) []byte {
		return fmt.Appendf(out, `{"clicks":%d,"scrolls":%d}`, n, 3*n)
	}}
}

// collection is a JSON object or array of up to eight members, one a write.
// Its value is a bit set.
func collection(name, merge, brackets, member string) Column {
	const members = 8
	draw := func(random uint64) int64 { return 1 << (random % members) }
	return Column{Name: name, Type: "json", Merge: merge, draw: draw, format: func(out []byte, set int64) []byte {
		separator := brackets[0]
		for i := range members {
			if set>>i&1 == 1 {
				out = fmt.Appendf(append(out, separator), member, i)
				separator = ','
			}
		}
		return append(out, brackets[1])
	}}
}

// modulo makes a part of a composite key that many rows share.
func (c Column) modulo(values int64) Column {
	format := c.format
	c.format = func(out []byte, n int64) []byte { return format(out, n%values) }
	return c
}

func upTo(limit uint64) func(uint64) int64 {
	return func(random uint64) int64 { return int64(random%limit) + 1 }
}

func appendTime(out []byte, t time.Time) []byte {
	return append(t.UTC().AppendFormat(append(out, '"'), time.RFC3339Nano), '"')
}
