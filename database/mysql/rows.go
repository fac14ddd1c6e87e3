package mysql

// A set of rows is a table of literals, "j", that is joined to the user's table "t" by the key's index. The server
// then reads and locks only those rows, and says which of them each stored row equals, under its own collation.
//
// For 100,000 rows that takes the server about as long as an upsert or an IN list does, or a join to JSON_TABLE.
// But an upsert refuses partial rows and fires on any unique index, and JSON_TABLE cuts values without an error.

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"mergeq/database/backend"
	"mergeq/table"
)

// Load implements backend.Rows.
func (s *session) Load(ctx context.Context, t *table.Table, columns []int, rows []table.Row, lock bool, found func(i int)) error {
	r := s.newReader(t, columns)
	for first, part := range s.split(t.KeyColumns, rows) {
		j := s.join(t, t.KeyColumns, part)
		query := "SELECT " + j.rowIndex() + r.list + " FROM " + j.tables() + " WHERE " + j.matchKey()
		if lock {
			query += " FOR UPDATE"
		}
		err := s.readRows(ctx, query, r, func() bool {
			i := first + int(r.number.value.N)
			r.fill(rows[i])
			found(i)
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// readRows scans each row of a query with a reader, and then calls visit, until that returns false.
func (s *session) readRows(ctx context.Context, query string, r *reader, visit func() bool) error {
	rows, err := s.QueryContext(ctx, query)
	if err != nil {
		return classify(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(r.targets...); err != nil {
			return err
		}
		if !visit() {
			break
		}
	}
	return classify(rows.Err())
}

// Delete implements backend.Rows.
func (s *session) Delete(ctx context.Context, t *table.Table, rows []table.Row) (int64, error) {
	return s.writeParts(ctx, t, t.KeyColumns, rows, func(j *join) string {
		return "DELETE t FROM " + j.tables() + " WHERE " + j.matchKey()
	})
}

// Update implements backend.Rows.
func (s *session) Update(ctx context.Context, t *table.Table, columns []int, rows []table.Row) (int64, error) {
	var total int64
	for _, group := range groupForUpdate(t, columns, rows) {
		count, err := s.writeParts(ctx, t, slices.Concat(t.KeyColumns, columns), group, func(j *join) string {
			sets := j.assignments(columns) // This decides which flags the join has.
			return "UPDATE " + j.tables() + " SET " + sets + " WHERE " + j.matchKey()
		})
		total += count
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

// keepsOwnValue reports whether a column is sure to stay as it is when an expression assigns it its own value. A zero
// date or an empty enum could be refused, a legacy character set changed, and ON UPDATE CURRENT_TIMESTAMP suppressed.
func keepsOwnValue(f *table.Field) bool {
	switch f.Type {
	case table.Int, table.Bool, table.Decimal, table.Float:
		return !isBit(f)
	case table.Bytes:
		return !slices.Contains(binaryTypes, f.SQL)
	default:
		return f.Labels == nil && !f.Opaque && strings.HasPrefix(f.Collation.Name, "utf8")
	}
}

// groupForUpdate gathers the rows that have the same columns, among those that cannot be assigned their own value.
func groupForUpdate(t *table.Table, columns []int, rows []table.Row) [][]table.Row {
	var delicate []int
	for _, index := range columns {
		if !keepsOwnValue(&t.Open[index].Field) && backend.AnyAbsent(rows, index) {
			delicate = append(delicate, index)
		}
	}
	return backend.GroupByPresence(rows, delicate)
}

// presence returns the digit 0 for an absent value, and 1 for any other.
func presence(v table.Value) byte {
	if v.State == table.Absent {
		return '0'
	}
	return '1'
}

// Insert implements backend.Rows.
func (s *session) Insert(ctx context.Context, t *table.Table, columns []int, rows []table.Row) (int64, error) {
	into := "INSERT INTO " + t.Shape.QuotedName + " (" + quoteAll("", columnNames(t, columns)) + ") VALUES "
	return s.writeParts(ctx, t, columns, rows, func(j *join) string { return string(j.appendTuples([]byte(into))) })
}

func columnNames(t *table.Table, columns []int) []string {
	names := make([]string, len(columns))
	for i, index := range columns {
		names[i] = t.Open[index].Name
	}
	return names
}

// writeParts runs a statement for each part of the rows, and returns how many rows those found.
func (s *session) writeParts(ctx context.Context, t *table.Table, columns []int, rows []table.Row, build func(*join) string) (int64, error) {
	if err := s.checkValues(t, columns, rows); err != nil {
		return 0, err
	}
	var total int64
	for _, part := range s.split(columns, rows) {
		j := s.join(t, columns, part)
		statement := build(j)
		result, err := s.ExecContext(ctx, statement, j.args...)
		if len(part) > 1 && lostRow(err) {
			// The caller then tries fewer rows at a time.
			return total, &backend.Refusal{Fault: backend.Trigger, Reason: "a trigger's cascade removed another row of the statement"}
		}
		if isOutOfNumbers(t, columns, err) {
			return total, fmt.Errorf("the table's AUTO_INCREMENT is used up: give its column a wider type: %w", err)
		}
		if err != nil {
			return total, s.classifyIn(ctx, t.Shape, err)
		}
		count, err := result.RowsAffected()
		if err != nil {
			return total, err
		}
		total += count
	}
	return total, nil
}

// lostRow reports whether a row was gone when its turn came. A joined statement finds all its rows before it changes any.
func lostRow(err error) bool {
	const erKeyNotFound = 1032
	return errorNumber(err) == erKeyNotFound
}

// checkValues refuses what merging can make of values that each fitted, where the server would not say so plainly.
func (s *session) checkValues(t *table.Table, columns []int, rows []table.Row) error {
	for _, index := range columns {
		c := &t.Open[index]
		if c.Type != table.Text && c.Type != table.JSON && c.Type != table.Bytes {
			continue
		}
		for _, row := range rows {
			var err error
			switch v := row[index]; {
			case len(v.S) > s.maxPacket:
				err = fmt.Errorf("the value has %d bytes, and the database's max_allowed_packet is %d", len(v.S), s.maxPacket)
			case v.State == table.Present && c.NeedsStored() && (c.FloatNumbers || strings.HasSuffix(v.S, " ") && c.Type == table.Text):
				_, err = c.Parse(v.S) // The server would round a number, or cut the spaces that do not fit.
			}
			if err != nil {
				return &backend.Refusal{Fault: backend.OwnValues, Reason: fmt.Sprintf("column %q: %v", c.Name, err)}
			}
		}
	}
	return nil
}

const (
	// A statement has at most so many rows and bytes of values. The server's temporary tables then stay in memory.
	maxStatementRows  = 2000
	maxStatementBytes = 512 << 10
	// literalOverhead is the most that a literal takes, besides its text.
	literalOverhead = 40
)

// statementBytes bounds the values of a statement. It leaves room in a packet for escaping them all, and for the names.
func (s *session) statementBytes() int { return min(maxStatementBytes, s.maxPacket/4) }

func sizeOf(columns []int, row table.Row) int {
	size := literalOverhead
	for _, index := range columns {
		size += literalOverhead + len(row[index].S)
	}
	return size
}

// split yields the rows in parts that each fit a statement, with the index of each part's first. A larger row is alone.
func (s *session) split(columns []int, rows []table.Row) iter.Seq2[int, []table.Row] {
	return func(yield func(int, []table.Row) bool) {
		for start := 0; start < len(rows); {
			end := start + 1
			size := sizeOf(columns, rows[start])
			for ; end < len(rows) && end-start < maxStatementRows; end++ {
				size += sizeOf(columns, rows[end])
				if size > s.statementBytes() {
					break
				}
			}
			if !yield(start, rows[start:end]) {
				return
			}
			start = end
		}
	}
}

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

// comparable is value under the column's own collation, without which the server could not use its index.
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
