package sqlite

import (
	"context"
	"database/sql/driver"
	"fmt"
	"strings"

	"mergeq/database/backend"
	"mergeq/database/standardsql"
	"mergeq/table"
)

// Load needs no row locks, since a transaction holds the whole database.
func (s *session) Load(ctx context.Context, t *table.Table, columns []int, rows []table.Row, _ bool, found func(int)) error {
	st := &statement{table: t, rows: rows}
	rowIndex := st.pass(func(i int) any { return int64(i) })
	// CROSS JOIN makes SQLite look each key up, and never scan the table.
	sql := frame{
		before: "SELECT " + rowIndex + selectColumns(t, columns) + " FROM (",
		after:  ") v CROSS JOIN " + t.Shape.QuotedName + " t ON " + st.matchKey(),
	}
	return classify(s.inChunks(ctx, st, sql, func(prepared driver.Stmt, args []driver.NamedValue) error {
		return visitRows(ctx, prepared, args, func(values []driver.Value) bool {
			i := int(values[0].(int64))
			readRow(t, columns, rows[i], values[1:])
			found(i)
			return true
		})
	}))
}

func (s *session) Delete(ctx context.Context, t *table.Table, rows []table.Row) (int64, error) {
	st := &statement{table: t, rows: rows}
	var values []string
	for _, index := range t.KeyColumns {
		values = append(values, st.column(index))
	}
	sql := frame{
		before: fmt.Sprintf("DELETE FROM %s AS t WHERE (%s) IN (SELECT %s FROM (",
			t.Shape.QuotedName, keyColumns(t, t.KeyColumns), strings.Join(values, ", ")),
		after: ") v)" + standardsql.AndFilter(t),
	}
	e := effect{table: t, deletes: true}
	return s.change(ctx, e, func(string) (int64, error) { return s.execute(ctx, e, st, sql) })
}

func (s *session) Update(ctx context.Context, t *table.Table, columns []int, rows []table.Row) (int64, error) {
	st := &statement{table: t, rows: rows}
	var sets []string
	for _, index := range columns {
		name := standardsql.Quote(t.Open[index].Name)
		value := st.column(index)
		if backend.AnyAbsent(rows, index) {
			isGiven := st.pass(func(i int) any { return rows[i][index].State != table.Absent })
			value = fmt.Sprintf("iif(%s, %s, t.%s)", isGiven, value, name)
		}
		sets = append(sets, name+" = "+value)
	}
	match := st.matchKey()
	e := effect{table: t, sets: columns}
	return s.change(ctx, e, func(clause string) (int64, error) {
		update := fmt.Sprintf("UPDATE %s%s AS t SET %s FROM (", clause, t.Shape.QuotedName, strings.Join(sets, ", "))
		return s.execute(ctx, e, st, frame{before: update, after: ") v WHERE " + match})
	})
}

func (s *session) Insert(ctx context.Context, t *table.Table, columns []int, rows []table.Row) (int64, error) {
	st := &statement{table: t, rows: rows}
	for _, index := range columns {
		st.column(index) // INSERT takes the VALUES list by position, so the name is not needed.
	}
	e := effect{table: t, inserts: true}
	count, err := s.change(ctx, e, func(clause string) (int64, error) {
		insert := "INSERT " + clause + "INTO " + t.Shape.QuotedName
		if len(columns) == 0 {
			return s.insertDefaults(ctx, insert, len(rows))
		}
		return s.execute(ctx, e, st, frame{before: insert + " (" + standardsql.ColumnList(t, "", columns) + ") "})
	})
	if err != nil {
		return 0, err
	}
	return count, backend.CheckFilter(ctx, s, t, rows, count)
}

// insertDefaults adds rows that have no column of their own, which takes a statement for each.
func (s *session) insertDefaults(ctx context.Context, insert string, count int) (int64, error) {
	for range count {
		if _, err := s.ExecContext(ctx, insert+" DEFAULT VALUES"); err != nil {
			return 0, err
		}
	}
	return int64(count), nil
}

// selectColumns returns the columns of "t" for a select list, each after a comma.
// A plus keeps the driver from converting a column by its declared type.
func selectColumns(t *table.Table, columns []int) string {
	if len(columns) == 0 {
		return ""
	}
	return ", " + standardsql.ColumnList(t, "+t.", columns)
}

func readRow(t *table.Table, columns []int, row table.Row, values []driver.Value) {
	for i, index := range columns {
		row[index] = decode(&t.Open[index].Field, values[i])
	}
}

func keyColumns(t *table.Table, columns []int) string {
	var names []string
	for _, index := range columns {
		names = append(names, keyColumn(&t.Open[index].Field))
	}
	return strings.Join(names, ", ")
}
