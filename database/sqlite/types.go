package sqlite

import (
	"regexp"
	"strconv"
	"strings"

	"mergeq/database/backend"
	"mergeq/database/standardsql"

	"mergeq/table"
)

// floatDigits is how many decimal digits survive where SQLite turns text into a float.
const floatDigits = 15

// columnTypes are the types of the columns that mergeq creates. TEXT is in
// the names of those whose text SQLite must not take for a number.
var columnTypes = map[table.Type]string{
	table.Text: "TEXT", table.Int: "INTEGER", table.Float: "REAL", table.Decimal: "DECIMAL_TEXT", table.Bool: "BOOLEAN",
	table.Timestamp: "TIMESTAMP", table.Date: "DATE", table.UUID: "UUID_TEXT", table.JSON: "JSON_TEXT", table.Bytes: "BLOB",
}

func scanField(row backend.Scanner) (f table.Field, err error) {
	err = row.Scan(&f.Name, &f.SQL, &f.NotNull, &f.Default, &f.Generated)
	if strings.EqualFold(f.Default, "NULL") {
		f.Default = ""
	}
	readType(&f)
	return f, err
}

var typeSize = regexp.MustCompile(`\(\s*(\d{1,9})\s*(?:,\s*(\d{1,3})\s*)?\)`)

// readType goes by the words in a declared type, as SQLite does.
func readType(f *table.Field) {
	declared := strings.ToUpper(f.SQL)
	has := func(words ...string) bool {
		for _, word := range words {
			if strings.Contains(declared, word) {
				return true
			}
		}
		return false
	}
	var size, scale int
	if match := typeSize.FindStringSubmatch(declared); match != nil {
		size, _ = strconv.Atoi(match[1])
		scale, _ = strconv.Atoi(match[2])
	}
	isText := has("CHAR", "CLOB", "TEXT") && !has("INT")
	if !isText {
		f.Significant = floatDigits
	}
	switch {
	case has("BOOL"):
		f.Type = table.Bool
	case has("TIMESTAMP", "DATETIME"):
		f.Type = table.Timestamp
	case has("DATE"):
		f.Type = table.Date
	case has("UUID"):
		f.Type = table.UUID
	case has("JSON"):
		f.Type = table.JSON
	case has("DECIMAL", "NUMERIC"):
		f.Type, f.Precision, f.Scale = table.Decimal, size, scale
	case isText:
		f.Type, f.Length, f.Holds = table.Text, size, []table.Type{table.Decimal, table.Timestamp, table.Date, table.UUID, table.JSON}
	case has("INT") && !has("POINT", "INTERVAL"):
		f.Type, f.Holds = table.Int, []table.Type{table.Bool}
	case has("BLOB"):
		f.Type, f.Holds = table.Bytes, []table.Type{table.UUID}
	case has("REAL", "FLOA", "DOUB"): //nolint:misspell // These are the words that SQLite looks for.
		f.Type = table.Float
	default:
		f.Type, f.Opaque = table.Text, true
		if declared == "" || declared == "ANY" {
			f.Holds = []table.Type{table.Text, table.Int, table.Float, table.Bool, table.Timestamp, table.Date, table.UUID, table.Bytes}
		}
	}
}

func collate(f *table.Field, collation string) {
	switch collation {
	case "BINARY":
	case "NOCASE":
		f.Folding = table.FoldASCII
	case "RTRIM":
		f.Padded = true
	default:
		f.Folding = table.FoldUnknown
	}
}

// keyColumn is a key column of the table "t", compared as its unique index does.
func keyColumn(f *table.Field) string {
	collation := "BINARY"
	if f.Folding == table.FoldASCII {
		collation = "NOCASE"
	} else if f.Padded {
		collation = "RTRIM"
	}
	return "t." + standardsql.Quote(f.Name) + " COLLATE " + collation
}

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
		return append([]byte{}, v.S...)
	case table.Timestamp, table.Date, table.UUID:
		return spell(spellingOf(f), v)
	default:
		return f.Format(v)
	}
}

// decode reads a stored value, which in SQLite can be of any type in any column.
func decode(f *table.Field, stored any) table.Value {
	switch v := stored.(type) {
	case int64:
		if f.Type == table.Int {
			return table.N(v)
		}
		if f.Spelling.Unit != 0 && hasSpelling(f) {
			if value, ok := readEpoch(f, v, f.Spelling.Unit); ok {
				return value
			}
		}
		return f.Stored(strconv.FormatInt(v, 10))
	case float64:
		if f.Type == table.Float {
			return table.F(v)
		}
		return f.Stored(strconv.FormatFloat(v, 'g', floatDigits, 64))
	case []byte:
		if f.Type == table.UUID && len(v) == 16 {
			return table.S(string(v))
		}
		return decode(f, string(v))
	case string:
		if f.Type == table.Bytes || f.Type == table.Text {
			return table.S(v)
		}
		if f.Tick > 1 {
			// Only writes are rounded. The application may have stored a finer time since the survey.
			unrounded := *f
			unrounded.Tick = 0
			return unrounded.Stored(v)
		}
		return f.Stored(v)
	default:
		return table.NullValue
	}
}
