package table

import (
	"cmp"
	"encoding/base64"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
)

// Format spells a present value as text that Parse reads back.
func (f *Field) Format(v Value) string {
	switch f.Type {
	case Int:
		return strconv.FormatInt(v.N, 10)
	case Float:
		if x := v.Float(); math.IsInf(x, 0) || math.IsNaN(x) {
			return strconv.FormatFloat(x, 'g', -1, 64)
		}
		return string(jsontext.AppendFloat(nil, v.Float(), cmp.Or(f.Bits, 64)))
	case Bool:
		return strconv.FormatBool(v.N != 0)
	case Timestamp, Date:
		return f.formatTime(v.N)
	case UUID:
		return uuid.UUID([]byte(v.S)).String()
	case Bytes:
		return base64.StdEncoding.EncodeToString([]byte(v.S))
	default:
		return v.S
	}
}

// AppendJSON appends a value as JSON. Decimals are strings, so that no reader rounds them.
func (f *Field) AppendJSON(out []byte, v Value) []byte {
	switch {
	case v.State == Foreign:
		return AppendString(out, v.S)
	case v.State != Present:
		return append(out, "null"...)
	case f.Type == Int || f.Type == Bool || f.Type == JSON,
		f.Type == Float && !math.IsInf(v.Float(), 0) && !math.IsNaN(v.Float()):
		return append(out, f.Format(v)...)
	default:
		return AppendString(out, f.Format(v))
	}
}

// AppendRow appends a row as a JSON object.
func (t *Table) AppendRow(out []byte, row Row) []byte {
	separator := byte('{')
	for i := range t.Open {
		out = append(AppendString(append(out, separator), t.Open[i].Name), ':')
		out, separator = t.Open[i].AppendJSON(out, row[i]), ','
	}
	return append(out, '}')
}

// AppendString appends text as a JSON string, with U+FFFD for bytes that are not UTF-8.
func AppendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // The only error reports those replacements.
	return out
}
