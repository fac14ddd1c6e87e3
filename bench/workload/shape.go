package workload

import (
	"fmt"
	"slices"
	"strings"
)

// A Shape is the layout of a table and of its writes.
type Shape struct {
	Key, Values []Column
	Partitions  int
	// Sparsity, if set, makes a write name about one in so many of the columns.
	Sparsity uint64
	// Checked adds a constraint that the second value is not negative.
	Checked bool
}

// Plain has rows of about 100 bytes: a text key, two sums, a max and a last.
func Plain() Shape {
	return Shape{
		Key: []Column{text("page", "", "/pages/")},
		Values: []Column{
			number("views", "sum", 9),
			number("bytes", "sum", 99_999),
			timestamp("last_seen", "max"),
			text("referrer", "last", ""),
		},
		Partitions: 1,
	}
}

// Overwriting is Plain with every rule set to last, for peers that cannot add.
func Overwriting() Shape {
	shape := Plain()
	for i := range shape.Values {
		shape.Values[i].Merge = "last"
	}
	return shape
}

// Wide repeats the values of Plain until the table has the given number of columns, with its key.
func Wide(columns int) Shape {
	shape := Plain()
	shape.Values = slices.Repeat(shape.Values, columns)[:columns-1]
	for i := range shape.Values {
		shape.Values[i].Name += fmt.Sprint("_", i)
	}
	return shape
}

// Sparse has 40 columns, and about three values a write.
func Sparse() Shape {
	shape := Wide(40)
	shape.Sparsity = 13
	return shape
}

// Tenants is the number of values that the first key column of Composite has.
const Tenants = 50

// Composite is Plain with a key of an integer, a timestamp and a text.
func Composite() Shape {
	shape := Plain()
	shape.Key = []Column{number("tenant", "", 0).modulo(Tenants), timestamp("period", "").modulo(7), shape.Key[0]}
	return shape
}

// Documents has three JSON columns, merged by sum, patch and union.
func Documents() Shape {
	shape := Plain()
	shape.Values = []Column{
		counters("events"),
		collection("settings", "patch", "{}", `"feature_%d":{"on":true}`),
		collection("tags", "union", "[]", `"tag_%d"`),
	}
	return shape
}

// Partitioned returns the shape with its queue in n partitions.
func (s Shape) Partitioned(n int) Shape {
	s.Partitions = n
	return s
}

// Definition returns the body that declares the table to mergeq.
func (s Shape) Definition() map[string]any {
	return map[string]any{"key": names(s.Key), "columns": s.columns(), "partitions": s.Partitions}
}

// PostgresTypes gives PostgreSQL's column type for each Column.Type.
var PostgresTypes = map[string]string{"text": "text", "int": "bigint", "timestamp": "timestamptz", "json": "jsonb"}

// Schema returns what follows the name in CREATE TABLE, given the database's column type for each Column.Type.
func (s Shape) Schema(types map[string]string) string {
	var parts []string
	for _, column := range s.columns() {
		parts = append(parts, column.Name+" "+types[column.Type])
	}
	if s.Checked {
		parts = append(parts, "CHECK ("+s.Values[checkedValue].Name+" >= 0)")
	}
	return fmt.Sprintf("(%s, PRIMARY KEY (%s))", strings.Join(parts, ", "), strings.Join(names(s.Key), ", "))
}

func (s Shape) columns() []Column { return slices.Concat(s.Key, s.Values) }

func names(columns []Column) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.Name
	}
	return names
}
