package mysql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mergeq/database/backend"
	"mergeq/table"
)

// Page implements backend.Rows.
func (s *session) Page(ctx context.Context, t *table.Table, query backend.PageQuery, visit func(backend.Bookmark) bool) error {
	r := s.newReader(t, query.ReadColumns(t))
	limit := " LIMIT " + strconv.Itoa(query.Limit)
	// place is the last row's RowNumber, or else how many rows have come.
	var place int64
	if len(query.After.Place) > 0 {
		place = query.After.Place[0]
	}

	// The reader expects an integer before the columns. It is 0 where there is no RowNumber to select.
	var statement string
	switch {
	case len(t.Key) > 0:
		statement = "SELECT 0" + r.list + " FROM " + indexedTable(t) + s.keyRange(t, &query) + limit
	case t.Shape.RowNumber != "":
		statement = "SELECT t." + quote(t.Shape.RowNumber) + r.list + " FROM " + numberRange(t.Shape, query.After.Place) + limit
	default:
		// InnoDB's own row id cannot be read, so nothing can seek. Without any index, the rows come in the order of their storage.
		statement = fmt.Sprintf("SELECT 0%s FROM %s t USE INDEX ()%s OFFSET %d", r.list, t.Shape.QuotedName, limit, max(place, 0))
	}
	return s.readRows(ctx, statement, r, func() bool {
		bookmark := backend.Bookmark{Row: make(table.Row, len(t.Open))}
		r.fill(bookmark.Row)
		place++
		if t.Shape.RowNumber != "" {
			place = r.number.value.N
		}
		if len(t.Key) == 0 {
			bookmark.Place = []int64{place}
		}
		return visit(bookmark)
	})
}

// numberRange returns the table, the condition and the order of a page by RowNumber.
func numberRange(shape *table.Shape, after []int64) string {
	column := "t." + quote(shape.RowNumber)
	condition := "true"
	if len(after) > 0 {
		last := strconv.FormatInt(after[0], 10)
		if f := shape.Field(shape.RowNumber); f == nil || f.Unsigned {
			last = strconv.FormatUint(uint64(after[0]), 10)
		}
		condition = column + " > " + last
	}
	return shape.QuotedName + " t FORCE INDEX (PRIMARY) WHERE " + condition + " ORDER BY " + column
}

// keyRange returns the condition and the order of a page by key. The key's index can seek to its first row, and has that order.
func (s *session) keyRange(t *table.Table, query *backend.PageQuery) string {
	fixed, rest := query.SplitKey(t)
	conditions := []string{"true"}
	for _, index := range fixed {
		conditions = append(conditions, s.compare(&t.Open[index].Field, "=", query.Prefix[index]))
	}
	for _, index := range rest {
		if !t.Open[index].NotNull {
			conditions = append(conditions, "t."+quote(t.Open[index].Name)+" IS NOT NULL")
		}
	}
	if query.After.Row != nil {
		conditions = append(conditions, s.follows(t, query.After.KnownColumns(rest), query.After.Row))
	}
	return " WHERE " + strings.Join(conditions, " AND ") + " ORDER BY " + quoteAll("t.", columnNames(t, rest))
}

// follows is the condition that a row comes after another in the order of some
// columns. It is spelled out, because no index can seek to (a, b) > (1, 2).
func (s *session) follows(t *table.Table, columns []int, row table.Row) string {
	f, v := &t.Open[columns[0]].Field, row[columns[0]]
	greater := s.compare(f, ">", v)
	if len(columns) == 1 {
		return greater
	}
	return "(" + greater + " OR " + s.compare(f, "=", v) + " AND " + s.follows(t, columns[1:], row) + ")"
}

// compare returns a comparison of a column with a value, which agrees with the order of an index.
func (s *session) compare(f *table.Field, operator string, v table.Value) string {
	column := "t." + quote(f.Name)
	if f.Labels == nil || operator == "=" {
		return column + " " + operator + " " + string(s.appendLiteral(nil, f, v))
	}
	// An enum sorts by the order of its labels, but compares as text.
	later := []string{"NULL"}
	for _, label := range f.Labels[slices.Index(f.Labels, v.S)+1:] {
		later = append(later, string(appendQuoted(nil, label)))
	}
	return column + " IN (" + strings.Join(later, ", ") + ")"
}
