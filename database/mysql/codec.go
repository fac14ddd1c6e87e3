package mysql

// Values travel as literals in the text of a statement, and come back in the text protocol.

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"mergeq/table"
)

const (
	dateTimeLayout = "2006-01-02 15:04:05.999999"
	secondsPerDay  = 24 * 60 * 60
)

// zoneOf returns the zone in which the server spells a field's times. A DATETIME has none, and is taken as UTC.
func (s *session) zoneOf(f *table.Field) *time.Location {
	if isZoned(f) {
		return s.zone
	}
	return time.UTC
}

// isBinary reports whether a field's values are sent as bytes, and not as text.
func isBinary(f *table.Field) bool {
	return f.Type == table.Bytes || (f.Type == table.UUID && strings.HasSuffix(f.SQL, "binary"))
}

// appendLiteral appends a value as SQL. Absent is sent as null.
func (s *session) appendLiteral(out []byte, f *table.Field, v table.Value) []byte {
	switch {
	case v.State == table.Foreign:
		return appendQuoted(out, v.S) // Only the key of a bookmark can be one.
	case v.State != table.Present:
		return append(out, "NULL"...)
	case isBinary(f):
		return appendQuoted(append(out, "_binary"...), v.S)
	}
	switch f.Type {
	case table.Int, table.Bool:
		if v.S != "" {
			return strconv.AppendUint(out, uint64(v.N), 10)
		}
		return strconv.AppendInt(out, v.N, 10)
	case table.Float:
		return strconv.AppendFloat(out, v.Float(), 'e', -1, 64) // Without an exponent it would be a decimal.
	case table.Decimal:
		return appendDecimal(out, v.S)
	case table.Timestamp:
		out = time.UnixMicro(v.N).In(s.zoneOf(f)).AppendFormat(append(out, "TIMESTAMP'"...), dateTimeLayout)
		return append(out, '\'')
	case table.Date:
		out = time.Unix(v.N*secondsPerDay, 0).UTC().AppendFormat(append(out, "DATE'"...), time.DateOnly)
		return append(out, '\'')
	default:
		return appendQuoted(out, f.Format(v))
	}
}

// appendDecimal quotes anything but a plain number. A bookmark comes from the client, and may hold any text.
func appendDecimal(out []byte, number string) []byte {
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(number, "-"), ".")
	const digits = "0123456789"
	if whole == "" || strings.Trim(whole, digits) != "" || strings.Trim(fraction, digits) != "" {
		return appendQuoted(out, number)
	}
	return append(out, number...)
}

// appendQuoted appends a string literal, for a session in utf8mb4 whose sql_mode has backslash escapes.
func appendQuoted(out []byte, text string) []byte {
	out = append(out, '\'')
	start := 0
	for i := range len(text) {
		if text[i] == '\'' || text[i] == '\\' {
			out = append(out, text[start:i+1]...)
			start = i // The character is appended again, which escapes it.
		}
	}
	out = append(out, text[start:]...)
	return append(out, '\'')
}

// selectColumn is the expression that gives a column of the table "t" in the form that a cell reads.
func selectColumn(f *table.Field) string {
	name := "t." + quote(f.Name)
	switch {
	case isBit(f):
		return name + " + 0"
	case f.Type == table.Float && f.Bits == 32 && f.Precision == 0:
		return name + " + 0e0" // A FLOAT would be sent with six digits.
	case f.Opaque:
		return "CAST(" + name + " AS CHAR)"
	default:
		return name
	}
}

// A cell is a sql.Scanner for one column of a result.
type cell struct {
	field *table.Field
	isKey bool
	zone  *time.Location
	value table.Value
}

// Scan copies what it keeps of src, which belongs to the connection.
func (c *cell) Scan(src any) error {
	switch v := src.(type) {
	case nil:
		c.value = table.NullValue
	case int64:
		c.value = c.readInteger(table.N(v))
	case uint64:
		c.value = c.readInteger(table.U(v))
	case float32:
		c.value = table.F(float64(v))
	case float64:
		c.value = table.F(v)
	case []byte:
		c.value = c.readText(string(v))
	default:
		return fmt.Errorf("column %q came as a %T", c.field.Name, src)
	}
	return nil
}

func (c *cell) readInteger(v table.Value) table.Value {
	if c.field.Type == table.Bool && v.N != 0 && v.N != 1 {
		return table.Value{S: strconv.FormatInt(v.N, 10), State: table.Foreign}
	}
	return v
}

func (c *cell) readText(text string) table.Value {
	f := c.field
	foreign := table.Value{S: text, State: table.Foreign}
	switch {
	case f.Type == table.Timestamp:
		t, err := time.ParseInLocation(time.DateTime, text, c.zone)
		if err != nil || t.Year() < 1 {
			return foreign
		}
		return table.N(t.UnixMicro())
	case f.Type == table.UUID && isBinary(f) && len(text) != uuidBytes:
		return foreign
	case isBinary(f) || (f.Type == table.Text && f.Labels == nil):
		return table.S(text)
	}
	value := f.Stored(text)
	if c.isKey && f.Type == table.UUID && value.State == table.Present && !findsText(f, value, text) {
		return foreign
	}
	return value
}

// findsText reports whether a UUID, as mergeq spells it, equals the text that it was read from.
func findsText(f *table.Field, id table.Value, text string) bool {
	spelled := f.Format(id)
	return spelled == text || (strings.HasSuffix(f.Collation.Name, "_ci") && strings.EqualFold(spelled, text))
}

// A reader scans results that have an integer, and then some columns of a table.
type reader struct {
	// list is the end of the select list, with a comma before each column.
	list    string
	columns []int
	number  cell
	cells   []cell
	targets []any
}

func (s *session) newReader(t *table.Table, columns []int) *reader {
	r := &reader{columns: columns, cells: make([]cell, len(columns))}
	r.number.field = &table.Field{Type: table.Int}
	r.targets = append(r.targets, &r.number)
	var list strings.Builder
	for i, index := range columns {
		f := &t.Open[index].Field
		list.WriteString(", " + selectColumn(f))
		if f.FloatNumbers {
			stored := *f
			stored.FloatNumbers = false // It limits what can be written. The application may have stored any number.
			stored.Significant = 0
			f = &stored
		}
		r.cells[i] = cell{field: f, isKey: t.Open[index].IsKey, zone: s.zoneOf(f)}
		r.targets = append(r.targets, &r.cells[i])
	}
	r.list = list.String()
	return r
}

// fill copies the columns that were last scanned into a row.
func (r *reader) fill(row table.Row) {
	for i, index := range r.columns {
		row[index] = r.cells[i].value
	}
}
