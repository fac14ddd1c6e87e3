package postgres

import (
	"encoding/binary"
	"math"
	"strings"

	"mergeq/database/standardsql"

	"github.com/jackc/pgx/v5/pgtype"

	"mergeq/table"
)

// PostgreSQL counts time from the year 2000.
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
	cast   bool
	encode func(out []byte, v table.Value) []byte
	decode func(data []byte) table.Value
}

var order = binary.BigEndian

func codecFor(f *table.Field) codec {
	switch {
	case f.Element != nil:
		return arrayCodec(f)
	case f.Opaque || f.Type == table.Decimal:
		return codec{pgtype.TextOID, pgtype.TextArrayOID, true, encodeBytes, decodeBytes}
	case f.Padded:
		return codec{pgtype.TextOID, pgtype.TextArrayOID, false, encodeBytes, func(data []byte) table.Value {
			return table.S(strings.TrimRight(string(data), " "))
		}}
	case f.Type == table.Text:
		return codec{pgtype.TextOID, pgtype.TextArrayOID, false, encodeBytes, decodeBytes}
	default:
		return codecs[f.SQL]
	}
}

var codecs = map[string]codec{
	"smallint": {
		pgtype.Int2OID, pgtype.Int2ArrayOID, false,
		func(out []byte, v table.Value) []byte { return order.AppendUint16(out, uint16(v.N)) },
		func(data []byte) table.Value { return table.N(int64(int16(order.Uint16(data)))) },
	},
	"integer": {
		pgtype.Int4OID, pgtype.Int4ArrayOID, false,
		func(out []byte, v table.Value) []byte { return order.AppendUint32(out, uint32(v.N)) },
		func(data []byte) table.Value { return table.N(int64(int32(order.Uint32(data)))) },
	},
	"real": {
		pgtype.Float4OID, pgtype.Float4ArrayOID, false,
		func(out []byte, v table.Value) []byte {
			return order.AppendUint32(out, math.Float32bits(float32(v.Float())))
		},
		func(data []byte) table.Value { return table.F(float64(math.Float32frombits(order.Uint32(data)))) },
	},
	"boolean": {
		pgtype.BoolOID, pgtype.BoolArrayOID, false,
		func(out []byte, v table.Value) []byte { return append(out, byte(v.N)) },
		func(data []byte) table.Value { return table.N(int64(data[0])) },
	},
	"jsonb": {
		pgtype.JSONBOID, pgtype.JSONBArrayOID, false,
		func(out []byte, v table.Value) []byte { return append(append(out, 1), v.S...) }, // 1 is the format's version.
		func(data []byte) table.Value { return decodeBytes(data[1:]) },
	},
	"bigint":                      {pgtype.Int8OID, pgtype.Int8ArrayOID, false, encode64, decode64},
	"double precision":            {pgtype.Float8OID, pgtype.Float8ArrayOID, false, encode64, decode64},
	"timestamp with time zone":    {pgtype.TimestamptzOID, pgtype.TimestamptzArrayOID, false, encodeTime, decodeTime},
	"timestamp without time zone": {pgtype.TimestampOID, pgtype.TimestampArrayOID, false, encodeTime, decodeTime},
	"date":                        {pgtype.DateOID, pgtype.DateArrayOID, false, encodeDate, decodeDate},
	"json":                        {pgtype.JSONOID, pgtype.JSONArrayOID, false, encodeBytes, decodeBytes},
	"uuid":                        {pgtype.UUIDOID, pgtype.UUIDArrayOID, false, encodeBytes, decodeBytes},
	"bytea":                       {pgtype.ByteaOID, pgtype.ByteaArrayOID, false, encodeBytes, decodeBytes},
}

func encodeBytes(out []byte, v table.Value) []byte { return append(out, v.S...) }
func decodeBytes(data []byte) table.Value          { return table.S(string(data)) }
func encode64(out []byte, v table.Value) []byte    { return order.AppendUint64(out, uint64(v.N)) }
func decode64(data []byte) table.Value             { return table.N(int64(order.Uint64(data))) }

func encodeTime(out []byte, v table.Value) []byte {
	if v.N != math.MinInt64 && v.N != math.MaxInt64 {
		v.N -= epochMicros
	}
	return encode64(out, v)
}

// encodeDate turns the infinite days into the extremes of an int32.
func encodeDate(out []byte, v table.Value) []byte {
	days := min(max(v.N, math.MinInt32+epochDays), math.MaxInt32+epochDays) - epochDays
	return order.AppendUint32(out, uint32(days))
}

func decodeTime(data []byte) table.Value {
	v := decode64(data)
	if v.N != math.MinInt64 {
		v.N = min(v.N, math.MaxInt64-epochMicros) + epochMicros
	}
	return v
}

func decodeDate(data []byte) table.Value {
	switch days := int32(order.Uint32(data)); days {
	case math.MaxInt32:
		return table.N(math.MaxInt64)
	case math.MinInt32:
		return table.N(math.MinInt64)
	default:
		return table.N(int64(days) + epochDays)
	}
}

// appendValue appends a length and a value, as arrays and COPY both hold them. Absent is sent as null.
func (c *codec) appendValue(out []byte, v table.Value) []byte {
	out = order.AppendUint32(out, math.MaxUint32)
	if v.State != table.Present {
		return out
	}
	start := len(out)
	out = c.encode(out, v)
	order.PutUint32(out[start-4:], uint32(len(out)-start))
	return out
}

func (c *codec) read(data []byte) table.Value {
	if data == nil {
		return table.NullValue
	}
	return c.decode(data)
}

// selectColumn is the expression that gives a column of the table "t" in its codec's form.
func selectColumn(f *table.Field) string {
	name := "t." + standardsql.Quote(f.Name)
	switch {
	case f.Element != nil && f.Element.Opaque:
		return "to_json(" + name + "::text::text[])" // Casting each item may spell it differently.
	case f.Element != nil:
		return "to_json(" + name + ")"
	case codecFor(f).cast:
		return "CASE WHEN num_nulls(" + name + ") = 0 THEN concat(" + name + ") END" // A cast may spell it differently.
	default:
		return name
	}
}
