package mysql

// A set of rows is a table of literals, "j", that is joined to the user's table "t" by the key's index. The server
// then reads and locks only those rows, and says which of them each stored row equals, under its own collation.
//
// For 100,000 rows that takes the server about as long as an upsert or an IN list does, or a join to JSON_TABLE.
// But an upsert refuses partial rows and fires on any unique index, and JSON_TABLE cuts values without an error.

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mergeq/database/backend"
	"mergeq/table"
)

// A join builds the parts of a statement about some rows. A single row needs no table "j", and has its values in place.
type join struct {
	session *session
	table   *table.Table
	rows    []table.Row
	// columns are those that "j" has, each named "c" and its index in Table.Open.
	columns []int
	// numbered is set if "j" has each row's index, as "i".
	numbered bool
	// flagged are the columns that some rows leave absent. For each, "j" has a column "has" and its index.
	flagged []int
	// oversized is set for a single row that may not fit a packet as text. Its long values are in args, which the driver can send in pieces.
	oversized bool
	args      []any
}

func (s *session) join(t *table.Table, columns []int, rows []table.Row) *join {
	oversized := len(rows) == 1 && sizeOf(columns, rows[0]) > s.statementBytes()
	return &join{session: s, table: t, rows: rows, columns: columns, oversized: oversized}
}

func (j *join) isSingle() bool { return len(j.rows) == 1 }

// rowIndex returns the expression for a row's index. It must be called before tables.
func (j *join) rowIndex() string {
	if j.isSingle() {
		return "0"
	}
	j.numbered = true
	return "j.i"
}

// value returns the expression for a column's new value.
func (j *join) value(column int) string {
	if j.isSingle() {
		return string(j.appendValue(nil, column, j.rows[0][column]))
	}
	return "j.c" + strconv.Itoa(column)
}

// comparable returns the expression of value under the column's own collation, without which the server could not use its index.
func (j *join) comparable(column int) string {
	collation := j.table.Open[column].Collation.Name
	if collation == "" || j.isSingle() {
		return j.value(column)
	}
	return "CONVERT(" + j.value(column) + " USING " + charsetOf(collation) + ") COLLATE " + collation
}

func (j *join) matchKey() string {
	var conditions []string
	for _, index := range j.table.KeyColumns {
		conditions = append(conditions, "t."+quote(j.table.Open[index].Name)+" = "+j.comparable(index))
	}
	return strings.Join(conditions, " AND ")
}

// assignments sets each of the columns in the rows that have it. It must be called before tables.
func (j *join) assignments(columns []int) string {
	var sets []string
	for _, index := range columns {
		name := "t." + quote(j.table.Open[index].Name)
		switch {
		case !backend.AnyAbsent(j.rows, index):
			sets = append(sets, name+" = "+j.value(index))
		case slices.ContainsFunc(j.rows, func(row table.Row) bool { return row[index].State != table.Absent }):
			j.flagged = append(j.flagged, index)
			sets = append(sets, fmt.Sprintf("%s = IF(j.has%d, %s, %[1]s)", name, index, j.comparable(index)))
		}
	}
	if len(sets) == 0 {
		name := "t." + quote(j.table.Key[0])
		return name + " = " + name // The rows must still be counted.
	}
	return strings.Join(sets, ", ")
}

// tables returns the list after FROM. The order and the index are forced, since the server would scan a small table, and lock all of it.
func (j *join) tables() string {
	target := indexedTable(j.table)
	if j.isSingle() {
		return target
	}
	var names []string
	if j.numbered {
		names = append(names, "i")
	}
	for _, index := range j.flagged {
		names = append(names, "has"+strconv.Itoa(index))
	}
	for _, index := range j.columns {
		names = append(names, "c"+strconv.Itoa(index))
	}
	if j.session.flavor.mariaDB {
		// MariaDB cannot name the columns of VALUES, so an empty SELECT before it does.
		header := "(SELECT NULL " + strings.Join(names, ", NULL ") + " FROM DUAL WHERE false UNION ALL VALUES "
		return string(j.appendTuples([]byte(header))) + ") j STRAIGHT_JOIN " + target
	}
	return string(j.appendRows([]byte("(VALUES "), "ROW(")) + ") j (" + strings.Join(names, ", ") + ") STRAIGHT_JOIN " + target
}

// indexedTable names a table as "t", with the index of its key. Of several, it takes one that has the key's order.
func indexedTable(t *table.Table) string {
	i := slices.IndexFunc(t.Shape.Unique, func(columns []string) bool { return slices.Equal(columns, t.Key) })
	if i < 0 {
		key := slices.Sorted(slices.Values(t.Key))
		i = slices.IndexFunc(t.Shape.Unique, func(columns []string) bool { return slices.Equal(slices.Sorted(slices.Values(columns)), key) })
	}
	return t.Shape.QuotedName + " t FORCE INDEX (" + quote(t.Shape.UniqueNames[i]) + ")"
}

func (j *join) appendTuples(out []byte) []byte { return j.appendRows(out, "(") }

// appendRows appends a list of the rows' values, each row after an opener such as "(".
func (j *join) appendRows(out []byte, opener string) []byte {
	const typicalLiteral = 12
	out = slices.Grow(out, len(j.rows)*(len(j.columns)+1)*typicalLiteral)
	for i, row := range j.rows {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, opener...)
		if j.numbered {
			out = append(strconv.AppendInt(out, int64(i), 10), ',')
		}
		for _, index := range j.flagged {
			out = append(out, presence(row[index]), ',')
		}
		for n, index := range j.columns {
			if n > 0 {
				out = append(out, ',')
			}
			out = j.appendValue(out, index, row[index])
		}
		out = append(out, ')')
	}
	return out
}

func (j *join) appendValue(out []byte, column int, v table.Value) []byte {
	c := &j.table.Open[column]
	const longestNumber = 100
	switch {
	case !j.oversized || c.IsKey || len(v.S) <= longestNumber:
		return j.session.appendLiteral(out, &c.Field, v)
	case isBinary(&c.Field):
		j.args = append(j.args, []byte(v.S))
	default:
		j.args = append(j.args, v.S)
	}
	return append(out, '?')
}

// presence returns the digit 0 for an absent value, and 1 for any other.
func presence(v table.Value) byte {
	if v.State == table.Absent {
		return '0'
	}
	return '1'
}
