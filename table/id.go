package table

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
)

// MaxIDBytes is the size of the longest value in an id.
const MaxIDBytes = 1024

// identify gives a write its partition key and its id, and returns the fault of an id that cannot be read.
//
// An id is the value of "partition_by", and then each part with its length after it. It can be taken apart again
// from its end, so no two lists of values give the same bytes. Ids are stored, so this encoding never changes.
func (d *RoutedDecoder) identify(w *RoutedWrite, memory *Memory) error {
	r := d.router
	start := len(memory.keys)
	switch {
	case !r.shared:
		w.PartitionKey = w.Writes[0].Key
	case r.partitionColumn != nil:
		memory.keys = r.appendPartitionKey(memory.keys, d.paths.values[r.partitionNode])
		w.PartitionKey = view(memory.keys[start:])
	}
	if !r.HasIDs() {
		return nil
	}
	for i, node := range r.idNodes {
		raw := d.paths.values[node]
		if problem := idProblem(raw); problem != "" {
			reason := fmt.Sprintf("the id at %q %s", r.ID[i], problem)
			return &WriteError{Index: d.sequence.index, Reason: reason, Cause: reason}
		}
		before := len(memory.keys)
		memory.keys = appendCanonical(memory.keys, raw)
		memory.keys = binary.BigEndian.AppendUint16(memory.keys, uint16(len(memory.keys)-before))
	}
	w.ID = view(memory.keys[start:])
	return nil
}

// idProblem says why what a pathReader found cannot be part of an id, or returns "".
func idProblem(raw string) string {
	switch {
	case isMissing(raw) || raw == `""`:
		return "is missing or empty: every write of this stream needs one"
	case raw == repeated:
		return "is given twice"
	case raw[0] != '"' && !IsJSONNumber(raw):
		return "is not a string or a number"
	case len(raw) > MaxIDBytes && len(Unquote(raw)) > MaxIDBytes:
		return fmt.Sprintf("is longer than %d bytes", MaxIDBytes)
	}
	return ""
}

// appendCanonical appends the same bytes for all spellings of a JSON value that is not nested, and other bytes
// for any other value: 1 equals 1.0, and not "1". Stored ids depend on this encoding, so it never changes.
func appendCanonical(out []byte, raw string) []byte {
	switch {
	case raw[0] == '"':
		out = append(out, '"')
		return append(out, Unquote(raw)...)
	case IsJSONNumber(raw):
		return appendCanonicalNumber(out, raw)
	default:
		return append(out, raw...)
	}
}

// appendCanonicalNumber writes a number as its sign, its digits without zeros at either end, and an exponent.
func appendCanonicalNumber(out []byte, raw string) []byte {
	digits, negative := strings.CutPrefix(raw, "-")
	var exponent int64
	if e := strings.IndexAny(digits, "eE"); e >= 0 {
		var err error
		if exponent, err = strconv.ParseInt(digits[e+1:], 10, 32); err != nil {
			return append(out, raw...) // A number this far out equals only its own spelling.
		}
		digits = digits[:e]
	}
	whole, fraction, _ := strings.Cut(digits, ".")
	fraction = strings.TrimRight(fraction, "0")
	exponent -= int64(len(fraction))
	switch {
	case whole == "0" && fraction == "":
		return append(out, '0')
	case whole == "0":
		whole = ""
		fraction = strings.TrimLeft(fraction, "0")
	case fraction == "":
		trimmed := strings.TrimRight(whole, "0")
		exponent += int64(len(whole) - len(trimmed))
		whole = trimmed
	}
	if negative {
		out = append(out, '-')
	}
	out = append(out, whole...)
	out = append(out, fraction...)
	out = append(out, 'e')
	return strconv.AppendInt(out, exponent, 10)
}
