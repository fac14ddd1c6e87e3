package sqlite

import (
	"strconv"

	"mergeq/table"
)

// encode returns a value as SQLite stores it. Absent is sent as null.
func encode(f *table.Field, v table.Value) any {
	if v.State == table.Foreign {
		return v.S
	}
	if v.State != table.Present {
		return nil
	}
	switch f.Type {
	case table.Int, table.Bool:
		return v.N
	case table.Float:
		return v.Float()
	case table.Bytes:
		return append([]byte{}, v.S...) // The driver would send a nil slice as null.
	case table.Timestamp, table.Date, table.UUID:
		return encodeSpelled(spellingOf(f), v)
	default:
		return f.Format(v)
	}
}

// decode reads a stored value, which in SQLite can be of any type in any column.
func decode(f *table.Field, stored any) table.Value {
	switch v := stored.(type) {
	case int64:
		return decodeInteger(f, v)
	case float64:
		if f.Type == table.Float {
			return table.F(v)
		}
		return f.Stored(strconv.FormatFloat(v, 'g', floatDigits, 64))
	case []byte:
		if f.Type == table.UUID && len(v) == uuidBytes {
			return table.S(string(v))
		}
		return decodeText(f, string(v))
	case string:
		return decodeText(f, v)
	default:
		return table.NullValue
	}
}

func decodeInteger(f *table.Field, n int64) table.Value {
	if f.Type == table.Int {
		return table.N(n)
	}
	if f.Spelling.Unit != 0 && hasSpelling(f) {
		if value, ok := readEpoch(f, n, f.Spelling.Unit); ok {
			return value
		}
	}
	return f.Stored(strconv.FormatInt(n, 10))
}

func decodeText(f *table.Field, text string) table.Value {
	if f.Type == table.Bytes || f.Type == table.Text {
		return table.S(text)
	}
	if f.Tick > 1 {
		// Only writes are rounded. The application may have stored a finer time since the survey.
		unrounded := *f
		unrounded.Tick = 0
		return unrounded.Stored(text)
	}
	return f.Stored(text)
}
