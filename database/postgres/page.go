package postgres

import (
	"context"
	"fmt"
	"math"
	"strings"

	"mergeq/database/backend"
	"mergeq/database/standardsql"
	"mergeq/table"
)

func (s *session) Page(ctx context.Context, t *table.Table, query backend.PageQuery, visit func(backend.Bookmark) bool) error {
	p := &pager{session: s, table: t, columns: query.ReadColumns(t), last: query.After, left: query.Limit, visit: visit}
	if len(t.Key) > 0 {
		st, condition, orderBy := p.keyRange(query)
		return p.read(ctx, st, condition, orderBy)
	}
	// Sorting by place reads all that is in range, so the nearest blocks are tried first:
	// enough for 32 rows in each, then for one row in each, and then the rest of the table.
	for _, blocks := range []int64{int64(query.Limit)/32 + 2, int64(query.Limit) + 2, math.MaxUint32} {
		if err := p.byPlace(ctx, blocks); err != nil || p.left == 0 {
			return err
		}
	}
	return nil
}

// A pager is one call of Page.
type pager struct {
	session *session
	table   *table.Table
	columns []int
	// last is the latest row visited, and left how many more may be.
	last  backend.Bookmark
	left  int
	visit func(backend.Bookmark) bool
}

// keyRange returns the condition and the order of a page by key. The key's index can seek to its first row, and has that order.
func (p *pager) keyRange(query backend.PageQuery) (st *statement, condition, orderBy string) {
	// The statement's one row has the prefix, and then the rest of the bookmark's key.
	start := make(table.Row, len(p.table.Open))
	copy(start, p.last.Row)
	st = &statement{table: p.table, rows: []table.Row{start}}

	fixed, rest := query.SplitKey(p.table)
	orderBy = standardsql.ColumnList(p.table, "t.", rest)
	condition = "(" + orderBy + ") IS NOT NULL" + standardsql.AndFilter(p.table)
	if len(fixed) > 0 {
		// The planner expects a prefix with an average number of rows. It would read and sort all of a large one for each page.
		st.avoidSort = true
		for _, index := range fixed {
			start[index] = query.Prefix[index]
		}
		condition += " AND (" + standardsql.ColumnList(p.table, "t.", fixed) + ") = (" + passColumns(st, fixed) + ")"
	}
	if p.last.Row != nil {
		known := p.last.KnownColumns(rest)
		condition += " AND (" + standardsql.ColumnList(p.table, "t.", known) + ") > (" + passColumns(st, known) + ")"
	}
	return st, condition, orderBy
}

// passColumns passes columns of a statement's one row, and returns them as a list of scalar subqueries, which an index can seek to.
func passColumns(st *statement, columns []int) string {
	var values []string
	for _, index := range columns {
		// A comparison of rows cannot name an operator for each column, so it has to find them in the search path.
		if schema := st.table.Open[index].OperatorSchema; schema != "" {
			st.schemas = append(st.schemas, schema)
		}
		st.outputs = nil // Each subquery has only its own column.
		value := st.column(index)
		values = append(values, "(SELECT "+value+" FROM "+st.source()+")")
	}
	return strings.Join(values, ", ")
}

// byPlace reads in physical order: block, item in the block, and partition.
func (p *pager) byPlace(ctx context.Context, blocks int64) error {
	var at [3]int64
	copy(at[:], p.last.Place)
	block := uint32(at[0])
	item := uint16(at[1])
	partition := uint32(at[2])
	condition := fmt.Sprintf("t.ctid >= '(%d,%d)' AND t.ctid < '(%d,0)' AND (t.ctid, t.tableoid) > ('(%[1]d,%[2]d)', '%[4]d')",
		block, item, min(int64(block)+blocks, math.MaxUint32), partition)
	return p.read(ctx, &statement{}, condition, "t.ctid, t.tableoid")
}

// selectRows returns the query for the rest of the page, which gives each row's place and then a reader's columns.
func (p *pager) selectRows(r *reader, condition, orderBy string) string {
	place := "t.ctid, t.tableoid"
	if len(p.table.Key) > 0 {
		place = "NULL, NULL" // System columns need a right on the whole table.
	}
	return fmt.Sprintf("SELECT %s%s FROM %s t WHERE %s ORDER BY %s LIMIT %d",
		place, r.list, relation(p.table), condition, orderBy, p.left)
}

func (p *pager) read(ctx context.Context, st *statement, condition, orderBy string) error {
	r := newReader(p.table, p.columns)
	return p.session.query(ctx, st, &r, p.selectRows(&r, condition, orderBy), func(values [][]byte) {
		if p.left == 0 {
			return
		}
		p.last = backend.Bookmark{Row: make(table.Row, len(p.table.Open))}
		if values[0] != nil {
			p.last.Place = decodePlace(values[0], values[1])
		}
		r.read(p.last.Row, values[2:])
		p.left--
		if !p.visit(p.last) {
			p.left = 0
		}
	})
}

// decodePlace returns a row's block, its item in the block, and its partition.
func decodePlace(ctid, tableOID []byte) []int64 {
	return []int64{int64(bigEndian.Uint32(ctid)), int64(bigEndian.Uint16(ctid[4:])), int64(bigEndian.Uint32(tableOID))}
}
