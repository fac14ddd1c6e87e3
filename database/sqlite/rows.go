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

// Page reads a table without a key in the order of its rows' numbers.
func (s *session) Page(ctx context.Context, t *table.Table, query backend.PageQuery, visit func(backend.Bookmark) bool) error {
	sql, args := selectPage(t, query)
	columns := query.ReadColumns(t)
	return s.queryRaw(ctx, sql, args, func(values []driver.Value) bool {
		bookmark := backend.Bookmark{Row: make(table.Row, len(t.Open)), Place: []int64{values[0].(int64)}}
		readRow(t, columns, bookmark.Row, values[1:])
		// The next page starts after the key as it is stored. Encoded anew, it might sort before or after that.
		for i := range t.KeyColumns {
			bookmark.StoredKey = append(bookmark.StoredKey, values[1+i])
		}
		return visit(bookmark)
	})
}

// selectPage returns the query for a page, which gives each row's number and then the columns to read.
func selectPage(t *table.Table, query backend.PageQuery) (string, []driver.NamedValue) {
	fixed, rest := query.SplitKey(t)
	place := "t._rowid_"
	orderBy := "t._rowid_"
	if len(t.Key) > 0 {
		place = "0" // The table may be WITHOUT ROWID.
		orderBy = keyColumns(t, rest)
	}
	conditions := []string{"true"}
	for _, index := range t.KeyColumns {
		// The plus keeps SQLite from seeking past the nulls, in place of seeking to the bookmark.
		conditions = append(conditions, "+t."+standardsql.Quote(t.Open[index].Name)+" IS NOT NULL")
	}
	var args []driver.NamedValue
	pass := func(value any) { args = append(args, driver.NamedValue{Ordinal: len(args) + 1, Value: value}) }
	for _, index := range fixed {
		f := &t.Open[index].Field
		conditions = append(conditions, keyColumn(f)+" = ?")
		pass(encode(f, query.Prefix[index]))
	}
	if start := pageStart(t, query.After); len(start) > 0 {
		start = start[len(fixed):]
		conditions = append(conditions, follows(t, rest))
		for _, value := range start {
			pass(value)
		}
	}
	sql := fmt.Sprintf("SELECT %s%s FROM %s t WHERE %s%s ORDER BY %s LIMIT %d", place, selectColumns(t, query.ReadColumns(t)),
		t.Shape.QuotedName, strings.Join(conditions, " AND "), standardsql.AndFilter(t), orderBy, query.Limit)
	return sql, args
}

// follows returns the condition that some columns of the key, or else the row's number, come after a parameter for each.
// The collations are on the parameters, because an index seeks only to a list of bare columns.
func follows(t *table.Table, columns []int) string {
	if len(t.Key) == 0 {
		return "t._rowid_ > ?"
	}
	var parameters []string
	for _, index := range columns {
		parameters = append(parameters, "? COLLATE "+keyCollation(&t.Open[index].Field))
	}
	return "(" + standardsql.ColumnList(t, "t.", columns) + ") > (" + strings.Join(parameters, ", ") + ")"
}

// pageStart returns the key or the row number that a page starts after, or nothing for the first page.
func pageStart(t *table.Table, after backend.Bookmark) []any {
	if len(t.Key) == 0 && len(after.Place) > 0 {
		return []any{after.Place[0]}
	}
	var key []any
	for i, index := range t.KeyColumns {
		if after.StoredKey != nil {
			key = append(key, after.StoredKey[i])
		} else if after.Row != nil {
			key = append(key, encode(&t.Open[index].Field, after.Row[index]))
		}
	}
	return key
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
