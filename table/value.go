package table

import (
	"cmp"
	"math"
	"strconv"
	"strings"
)

// A Type is how mergeq reads, merges and shows a column's values.
type Type string

// The column types.
const (
	Text      Type = "text"
	Int       Type = "int"
	Float     Type = "float"
	Decimal   Type = "decimal"
	Bool      Type = "bool"
	Timestamp Type = "timestamp"
	Date      Type = "date"
	UUID      Type = "uuid"
	JSON      Type = "json"
	Bytes     Type = "bytes"
)

var types = []Type{Text, Int, Float, Decimal, Bool, Timestamp, Date, UUID, JSON, Bytes}

// IsNumber reports whether the type's values are numbers, which Field.Add can add.
func (t Type) IsNumber() bool { return t == Int || t == Float || t == Decimal }

// A State tells a value from null, and null from a column that was left out.
type State uint8

// The states of a Value.
const (
	// Absent is a column that a write left out, or that has not been loaded. The zero Value is absent.
	Absent State = iota
	// Null is SQL's NULL.
	Null
	// Present is a value of the column's type.
	Present
	// Foreign is a stored value that does not fit its column's type. S holds its text.
	Foreign
)

// A Value is one column of a row. Its column's type says which field holds it:
//
//	N  int; bool (0 or 1); float (its bits); timestamp (Unix microseconds); date (Unix days)
//	S  text; decimal (plain digits); json (compact text); uuid (16 bytes); bytes
//
// The extremes of N are the infinite times that a database may hold. An unsigned int
// that is too large for an int64 has its bits in N, and also its digits in S.
type Value struct {
	S     string
	N     int64
	State State
}

// NullValue is SQL's NULL.
var NullValue = Value{State: Null}

// N returns a present Value that is held as a number.
func N(n int64) Value { return Value{N: n, State: Present} }

// U returns a present Value of an unsigned int.
func U(n uint64) Value {
	if n > math.MaxInt64 {
		return Value{N: int64(n), S: strconv.FormatUint(n, 10), State: Present}
	}
	return N(int64(n))
}

// S returns a present Value that is held as a string.
func S(s string) Value { return Value{S: s, State: Present} }

// F returns a present Value of type float.
func F(f float64) Value { return N(int64(math.Float64bits(f))) }

// Float returns a Value of type float as a number.
func (v Value) Float() float64 { return math.Float64frombits(uint64(v.N)) }

// Clone returns a Value that shares no memory with the record that v was decoded from.
func (v Value) Clone() Value {
	v.S = strings.Clone(v.S)
	return v
}

// A Row holds a Value for each of a table's columns, in the order of Table.Open.
type Row []Value

// Changes are what a batch of writes does to the database, in the order to do it.
// Every row has its key. An absent column is left alone, or left to its default.
type Changes struct {
	Deleted, Changed []Row
	// Upserted rows have not been loaded or locked. Each is changed if it exists, or else inserted.
	Upserted []Row
	Inserted []Row
}

// RowCounts count the rows stored.
type RowCounts struct {
	Inserted int64 `json:"inserted"`
	Changed  int64 `json:"changed"`
	Deleted  int64 `json:"deleted"`
}

// Total returns the number of rows.
func (c RowCounts) Total() int64 { return c.Inserted + c.Changed + c.Deleted }

// Counts counts the changes, taking the upserted rows to exist.
func (c *Changes) Counts() RowCounts {
	return RowCounts{
		Inserted: int64(len(c.Inserted)),
		Changed:  int64(len(c.Changed) + len(c.Upserted)),
		Deleted:  int64(len(c.Deleted)),
	}
}

// Compare orders two present values of a field that IsOrdered. Text goes by code point.
func (f *Field) Compare(a, b Value) int {
	switch f.Type {
	case Float:
		return cmp.Compare(a.Float(), b.Float())
	case Decimal:
		return compareDecimals(a.S, b.S)
	case Text:
		return strings.Compare(a.S, b.S)
	default:
		if a.S != "" || b.S != "" {
			return compareDecimals(f.Format(a), f.Format(b)) // One is too large for an int64.
		}
		return cmp.Compare(a.N, b.N)
	}
}
