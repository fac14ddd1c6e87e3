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
		known := query.After.KnownColumns(rest)
		if len(t.Key) > 0 {
			start = start[len(fixed) : len(fixed)+len(known)]
		}
		conditions = append(conditions, follows(t, known))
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
