package postgres

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5/pgtype"

	"mergeq/database/standardsql"
	"mergeq/table"
)

// PostgreSQL counts time from the year 2000, and mergeq from 1970. Both mark the infinite times by the extreme numbers.
const (
	epochDays   = 10957
	epochMicros = epochDays * 24 * 60 * 60 * 1e6
)

// A codec moves one column's values in the binary protocol. Types without a simple
// binary form travel as text, and are cast on arrival.
type codec struct {
	// oid is the type on the wire, and arrayOID that of an array of it.
	oid, arrayOID uint32
	// cast is set if the column's own binary form is not the one on the wire, which rules out COPY.
	cast bool
	// encode appends a present value. decode copies what it keeps of data, which belongs to the connection.
	encode func(out []byte, v table.Value) []byte
	decode func(data []byte) table.Value
}

var bigEndian = binary.BigEndian

// codecs are by table.Field.SQL.
var codecs = map[string]codec{
	"boolean":          {oid: pgtype.BoolOID, arrayOID: pgtype.BoolArrayOID, encode: encodeBool, decode: decodeBool},
	"smallint":         {oid: pgtype.Int2OID, arrayOID: pgtype.Int2ArrayOID, encode: encode16, decode: decode16},
	"integer":          {oid: pgtype.Int4OID, arrayOID: pgtype.Int4ArrayOID, encode: encode32, decode: decode32},
	"bigint":           {oid: pgtype.Int8OID, arrayOID: pgtype.Int8ArrayOID, encode: encode64, decode: decode64},
	"real":             {oid: pgtype.Float4OID, arrayOID: pgtype.Float4ArrayOID, encode: encodeReal, decode: decodeReal},
	"double precision": {oid: pgtype.Float8OID, arrayOID: pgtype.Float8ArrayOID, encode: encode64, decode: decode64},
	"text":             {oid: pgtype.TextOID, arrayOID: pgtype.TextArrayOID, encode: encodeBytes, decode: decodeBytes},
	"json":             {oid: pgtype.JSONOID, arrayOID: pgtype.JSONArrayOID, encode: encodeBytes, decode: decodeBytes},
	"jsonb":            {oid: pgtype.JSONBOID, arrayOID: pgtype.JSONBArrayOID, encode: encodeJSONB, decode: decodeJSONB},
	"uuid":             {oid: pgtype.UUIDOID, arrayOID: pgtype.UUIDArrayOID, encode: encodeBytes, decode: decodeBytes},
	"bytea":            {oid: pgtype.ByteaOID, arrayOID: pgtype.ByteaArrayOID, encode: encodeBytes, decode: decodeBytes},
	"date":             {oid: pgtype.DateOID, arrayOID: pgtype.DateArrayOID, encode: encodeDate, decode: decodeDate},
	"timestamp with time zone": {
		oid: pgtype.TimestamptzOID, arrayOID: pgtype.TimestamptzArrayOID, encode: encodeTime, decode: decodeTime,
	},
	"timestamp without time zone": {
		oid: pgtype.TimestampOID, arrayOID: pgtype.TimestampArrayOID, encode: encodeTime, decode: decodeTime,
	},
}

// codecFor returns the codec of a field. Every kind of text, and whatever travels as text, starts from that of "text".
func codecFor(f *table.Field) codec {
	c := codecs["text"]
	switch {
	case f.Element != nil:
		// An array is sent as its SQL literal, and received as JSON.
		c.cast = true
		c.encode = func(out []byte, v table.Value) []byte { return appendArrayLiteral(out, f.Element, v.S) }
		c.decode = func(data []byte) table.Value { return decodeArray(f, data) }
	case f.Opaque || f.Type == table.Decimal:
		c.cast = true
	case f.Padded:
		c.decode = decodePadded
	case f.Type != table.Text:
		return codecs[f.SQL]
	}
	return c
}

// selectColumn is the expression that gives a column of the table "t" in its codec's form. It has
// the type's output function make the text, because a cast to text may format a value differently.
func selectColumn(f *table.Field) string {
	name := "t." + standardsql.Quote(f.Name)
	switch {
	case f.Element != nil && f.Element.Opaque:
		return "to_json(" + name + "::text::text[])"
	case f.Element != nil:
		return "to_json(" + name + ")"
	case codecFor(f).cast:
		return "CASE WHEN num_nulls(" + name + ") = 0 THEN concat(" + name + ") END"
	default:
		return name
	}
}

// appendValue appends a length and a value, as arrays and COPY both hold them. Absent is sent as null.
func (c *codec) appendValue(out []byte, v table.Value) []byte {
	const nullLength = math.MaxUint32
	out = bigEndian.AppendUint32(out, nullLength)
	if v.State != table.Present {
		return out
	}
	start := len(out)
	out = c.encode(out, v)
	bigEndian.PutUint32(out[start-4:], uint32(len(out)-start))
	return out
}

func (c *codec) read(data []byte) table.Value {
	if data == nil {
		return table.NullValue
	}
	return c.decode(data)
}

func encodeBool(out []byte, v table.Value) []byte { return append(out, byte(v.N)) }
func decodeBool(data []byte) table.Value          { return table.N(int64(data[0])) }

func encode16(out []byte, v table.Value) []byte { return bigEndian.AppendUint16(out, uint16(v.N)) }
func decode16(data []byte) table.Value          { return table.N(int64(int16(bigEndian.Uint16(data)))) }

func encode32(out []byte, v table.Value) []byte { return bigEndian.AppendUint32(out, uint32(v.N)) }
func decode32(data []byte) table.Value          { return table.N(int64(int32(bigEndian.Uint32(data)))) }

// encode64 also serves for a float, whose bits a table.Value keeps in N.
func encode64(out []byte, v table.Value) []byte { return bigEndian.AppendUint64(out, uint64(v.N)) }
func decode64(data []byte) table.Value          { return table.N(int64(bigEndian.Uint64(data))) }

func encodeBytes(out []byte, v table.Value) []byte { return append(out, v.S...) }
func decodeBytes(data []byte) table.Value          { return table.S(string(data)) }
func decodePadded(data []byte) table.Value         { return table.S(strings.TrimRight(string(data), " ")) }

func encodeReal(out []byte, v table.Value) []byte {
	return bigEndian.AppendUint32(out, math.Float32bits(float32(v.Float())))
}

func decodeReal(data []byte) table.Value {
	return table.F(float64(math.Float32frombits(bigEndian.Uint32(data))))
}

// jsonbVersion is the byte that comes before the text of a jsonb value.
const jsonbVersion = 1

func encodeJSONB(out []byte, v table.Value) []byte { return encodeBytes(append(out, jsonbVersion), v) }
func decodeJSONB(data []byte) table.Value          { return decodeBytes(data[1:]) }

func encodeTime(out []byte, v table.Value) []byte {
	if v.N != math.MinInt64 && v.N != math.MaxInt64 {
		v.N -= epochMicros
	}
	return encode64(out, v)
}

// encodeDate turns the infinite days into the extremes of an int32.
func encodeDate(out []byte, v table.Value) []byte {
	days := min(max(v.N, math.MinInt32+epochDays), math.MaxInt32+epochDays) - epochDays
	return bigEndian.AppendUint32(out, uint32(days))
}

// decodeTime takes a time that is too late to count from 1970 as infinite.
func decodeTime(data []byte) table.Value {
	v := decode64(data)
	if v.N != math.MinInt64 {
		v.N = min(v.N, math.MaxInt64-epochMicros) + epochMicros
	}
	return v
}

func decodeDate(data []byte) table.Value {
	switch days := int32(bigEndian.Uint32(data)); days {
	case math.MaxInt32:
		return table.N(math.MaxInt64)
	case math.MinInt32:
		return table.N(math.MinInt64)
	default:
		return table.N(int64(days) + epochDays)
	}
}

func decodeArray(f *table.Field, data []byte) table.Value {
	if f.Element.Type == table.Bytes {
		data = hexToBase64(data)
	}
	return f.Stored(string(data))
}

var escapeElement = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// appendArrayLiteral appends a JSON array as the literal of a database array.
func appendArrayLiteral(out []byte, element *table.Field, array string) []byte {
	var items []string
	for item := range table.Items(array) {
		if item == "null" {
			items = append(items, "NULL")
			continue
		}
		if element.Type != table.JSON {
			item = table.Unquote(item)
		}
		if element.Type == table.Bytes {
			item = `\x` + hex.EncodeToString([]byte(element.Stored(item).S))
		}
		items = append(items, `"`+escapeElement.Replace(item)+`"`)
	}
	out = append(out, '{')
	out = append(out, strings.Join(items, ",")...)
	return append(out, '}')
}

// hexToBase64 rewrites a JSON array of bytea from PostgreSQL's hex to the base64 that mergeq uses in JSON.
// For anything else it returns text that the field cannot parse, which then reads as a table.Foreign value.
func hexToBase64(array []byte) []byte {
	var texts []*string
	if json.Unmarshal(array, &texts) != nil {
		return array
	}
	items := make([][]byte, len(texts))
	for i, text := range texts {
		if text == nil {
			continue
		}
		digits, isHex := strings.CutPrefix(*text, `\x`)
		item, err := hex.AppendDecode([]byte{}, []byte(digits))
		if !isHex || err != nil {
			return append([]byte("bytea "), array...) // Without the prefix, the text might pass for base64.
		}
		items[i] = item
	}
	rewritten, _ := json.Marshal(items, json.FormatNilSliceAsNull(true)) // Bytes always marshal.
	return rewritten
}
