package table

import (
	"encoding/base64"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
)

// Format writes a present value as text that Parse reads back.
func (f *Field) Format(v Value) string {
	switch f.Type {
	case Int:
		if v.S != "" {
			return v.S
		}
		return strconv.FormatInt(v.N, 10)
	case Float:
		return f.formatFloat(v.Float())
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

// formatFloat returns the shortest text that reads back as x at the field's width.
func (f *Field) formatFloat(x float64) string {
	if !isFinite(x) {
		return strconv.FormatFloat(x, 'g', -1, 64)
	}
	return string(jsontext.AppendFloat(nil, x, f.floatBits()))
}

// appendJSON appends a value as JSON. Decimals are strings, so that no reader rounds them.
func (f *Field) appendJSON(out []byte, v Value) []byte {
	if v.State == Foreign {
		return AppendString(out, v.S)
	}
	if v.State != Present {
		return append(out, "null"...)
	}
	// JSON has no number for the infinities and NaN that a database may hold.
	finiteFloat := f.Type == Float && isFinite(v.Float())
	if finiteFloat || f.Type == Int || f.Type == Bool || f.Type == JSON {
		return append(out, f.Format(v)...)
	}
	return AppendString(out, f.Format(v))
}

// AppendRow appends a row as a JSON object.
func (t *Table) AppendRow(out []byte, row Row) []byte {
	out = append(out, '{')
	for i := range t.Declared() {
		if i > 0 {
			out = append(out, ',')
		}
		c := &t.Open[i]
		out = AppendString(out, c.Name)
		out = append(out, ':')
		out = c.appendJSON(out, row[i])
	}
	return append(out, '}')
}

// AppendString appends text as a JSON string, with U+FFFD for bytes that are not UTF-8.
func AppendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // The only error reports those replacements.
	return out
}
