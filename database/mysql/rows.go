package mysql

import (
	"context"
	"fmt"
	"iter"
	"slices"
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

// groupForUpdate divides rows into groups that can share an UPDATE. That assigns a column its own value in the rows
// that leave it absent. Where this is not safe, the rows that have the column go apart from those that lack it.
func groupForUpdate(t *table.Table, columns []int, rows []table.Row) [][]table.Row {
	var unassignable []int
	for _, index := range columns {
		if !keepsOwnValue(&t.Open[index].Field) && backend.AnyAbsent(rows, index) {
			unassignable = append(unassignable, index)
		}
	}
	return backend.GroupByPresence(rows, unassignable)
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

// checkValues refuses merged values that do not fit their columns, in the cases where the server would give no clear error.
// Each write was checked when it was accepted, but a rule can combine values that fit into one that does not.
func (s *session) checkValues(t *table.Table, columns []int, rows []table.Row) error {
	for _, index := range columns {
		c := &t.Open[index]
		if c.Type != table.Text && c.Type != table.JSON && c.Type != table.Bytes {
			continue
		}
		for _, row := range rows {
			if err := s.checkValue(c, row[index]); err != nil {
				return &backend.Refusal{Fault: backend.OwnValues, Reason: fmt.Sprintf("column %q: %v", c.Name, err)}
			}
		}
	}
	return nil
}

func (s *session) checkValue(c *table.Column, v table.Value) error {
	if len(v.S) > s.maxPacket {
		return fmt.Errorf("the value has %d bytes, and the database's max_allowed_packet is %d", len(v.S), s.maxPacket)
	}
	if v.State != table.Present || !c.NeedsStored() {
		return nil
	}
	// Without an error, the server would round a number in JSON, or cut the trailing spaces that do not fit.
	endsInSpace := c.Type == table.Text && strings.HasSuffix(v.S, " ")
	if !c.FloatNumbers && !endsInSpace {
		return nil
	}
	_, err := c.Parse(v.S)
	return err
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
