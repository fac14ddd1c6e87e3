package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"

	"mergeq/database/backend"
	"mergeq/database/standardsql"

	"mergeq/table"
)

// selectColumns puts a plus before each column, which keeps the driver from converting it by its declared type.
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

// Load needs no row locks, since a transaction holds the whole database.
func (s *session) Load(ctx context.Context, t *table.Table, columns []int, rows []table.Row, _ bool, found func(int)) error {
	st := &statement{table: t, rows: rows}
	before := "SELECT " + st.pass(func(i int) any { return int64(i) }) + selectColumns(t, columns) + " FROM ("
	after := ") v CROSS JOIN " + t.Shape.QuotedName + " t ON " + st.matchKey()
	return classify(s.each(ctx, st, before, after, func(prepared driver.Stmt, args []driver.NamedValue) error {
		return query(prepared, args, func(values []driver.Value) bool {
			i := int(values[0].(int64))
			readRow(t, columns, rows[i], values[1:])
			found(i)
			return ctx.Err() == nil // Rows may be large. each reports the cancellation.
		})
	}))
}

func (s *session) Delete(ctx context.Context, t *table.Table, rows []table.Row) (int64, error) {
	st := &statement{table: t, rows: rows}
	var values []string
	for _, index := range t.KeyColumns {
		values = append(values, st.column(index))
	}
	before := fmt.Sprintf("DELETE FROM %s AS t WHERE (%s) IN (SELECT %s FROM (", t.Shape.QuotedName, keyColumns(t), strings.Join(values, ", "))
	e := effect{table: t, deletes: true}
	return s.watchDeferred(ctx, e, func() (int64, error) { return s.execute(ctx, e, st, before, ") v)"+standardsql.AndFilter(t)) })
}

func (s *session) Update(ctx context.Context, t *table.Table, columns []int, rows []table.Row) (int64, error) {
	st := &statement{table: t, rows: rows}
	var sets []string
	for _, index := range columns {
		name, value := standardsql.Quote(t.Open[index].Name), st.column(index)
		if backend.AnyAbsent(rows, index) {
			value = fmt.Sprintf("iif(%s, %s, t.%s)", st.pass(func(i int) any { return rows[i][index].State != table.Absent }), value, name)
		}
		sets = append(sets, name+" = "+value)
	}
	before := fmt.Sprintf("%s AS t SET %s FROM (", t.Shape.QuotedName, strings.Join(sets, ", "))
	return s.change(ctx, effect{table: t, sets: columns}, st, "UPDATE ", before, ") v WHERE "+st.matchKey())
}

func (s *session) Insert(ctx context.Context, t *table.Table, columns []int, rows []table.Row) (int64, error) {
	count, err := s.insert(ctx, t, columns, rows)
	if err != nil {
		return count, err
	}
	return count, backend.CheckFilter(ctx, s, t, rows, count)
}

func (s *session) insert(ctx context.Context, t *table.Table, columns []int, rows []table.Row) (int64, error) {
	inserts := effect{table: t, inserts: true}
	if len(columns) == 0 {
		return s.watchDeferred(ctx, inserts, func() (int64, error) {
			return s.withoutLoss(ctx, t, func(clause string) (int64, error) { return s.insertDefaults(ctx, t, clause, len(rows)) })
		})
	}
	st := &statement{table: t, rows: rows}
	for _, index := range columns {
		st.column(index)
	}
	return s.change(ctx, inserts, st, "INSERT ", fmt.Sprintf("INTO %s (%s) ", t.Shape.QuotedName, standardsql.ColumnList(t, "", columns)), "")
}

func (s *session) insertDefaults(ctx context.Context, t *table.Table, clause string, count int) (int64, error) {
	for range count {
		if _, err := s.ExecContext(ctx, "INSERT "+clause+"INTO "+t.Shape.QuotedName+" DEFAULT VALUES"); err != nil {
			return 0, err
		}
	}
	return int64(count), nil
}

func keyColumns(t *table.Table) string {
	var names []string
	for _, index := range t.KeyColumns {
		names = append(names, keyColumn(&t.Open[index].Field))
	}
	return strings.Join(names, ", ")
}

func (s *session) Page(ctx context.Context, t *table.Table, after backend.Bookmark, limit int, visit func(backend.Bookmark) bool) error {
	columns := backend.AllColumns(t)
	place, orderBy, conditions := "t._rowid_", "t._rowid_", []string{"true"}
	var args []driver.NamedValue
	pass := func(value any) { args = append(args, driver.NamedValue{Ordinal: len(args) + 1, Value: value}) }
	if len(t.Key) > 0 {
		place, orderBy = "0", keyColumns(t)
	} else if len(after.Place) > 0 {
		pass(after.Place[0])
	}
	for i, index := range t.KeyColumns {
		conditions = append(conditions, "t."+standardsql.Quote(t.Open[index].Name)+" IS NOT NULL")
		if after.StoredKey != nil {
			pass(after.StoredKey[i])
		} else if after.Row != nil {
			pass(encode(&t.Open[index].Field, after.Row[index]))
		}
	}
	if len(args) > 0 {
		conditions = append(conditions, "("+orderBy+") > ("+strings.Repeat("?, ", len(args)-1)+"?)")
	}
	sql := fmt.Sprintf("SELECT %s%s FROM %s t WHERE %s ORDER BY %s LIMIT %d",
		place, selectColumns(t, columns), t.Shape.QuotedName, strings.Join(conditions, " AND ")+standardsql.AndFilter(t), orderBy, limit)
	return classify(s.Raw(func(conn any) error {
		prepared, err := conn.(driver.Conn).Prepare(sql)
		if err != nil {
			return err
		}
		err = query(prepared, args, func(values []driver.Value) bool {
			row := make(table.Row, len(columns))
			readRow(t, columns, row, values[1:])
			bookmark := backend.Bookmark{Row: row, Place: []int64{values[0].(int64)}}
			// The next page starts after what is stored, which a key spelled anew may sort before or after.
			for _, index := range t.KeyColumns {
				bookmark.StoredKey = append(bookmark.StoredKey, values[1+index])
			}
			return visit(bookmark) && ctx.Err() == nil
		})
		return errors.Join(err, ctx.Err(), prepared.Close())
	}))
}
