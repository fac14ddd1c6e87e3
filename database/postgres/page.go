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

func (s *session) Page(
	ctx context.Context, t *table.Table, after backend.Bookmark, limit int, visit func(backend.Bookmark) bool,
) error {
	p := &pager{session: s, table: t, last: after, left: limit, visit: visit}
	if len(t.Key) > 0 {
		return p.byKey(ctx)
	}
	// Sorting by place reads all that is in range, so the nearest blocks are tried first:
	// enough for 32 rows in each, then for one row in each, and then the rest of the table.
	for _, blocks := range []int64{int64(limit)/32 + 2, int64(limit) + 2, math.MaxUint32} {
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
	// last is the latest row visited, and left how many more may be.
	last  backend.Bookmark
	left  int
	visit func(backend.Bookmark) bool
}

func (p *pager) byKey(ctx context.Context) error {
	st := &statement{table: p.table}
	key := standardsql.ColumnList(p.table, "t.", p.table.KeyColumns)
	condition := "(" + key + ") IS NOT NULL" + standardsql.AndFilter(p.table)
	if p.last.Row != nil {
		st.rows = []table.Row{p.last.Row}
		condition += " AND (" + key + ") > (" + passKey(st) + ")"
	}
	return p.read(ctx, st, condition, key)
}

// passKey passes the key of a statement's one row, and returns it as a list of scalar subqueries, which an index can seek to.
func passKey(st *statement) string {
	var values []string
	for _, index := range st.table.KeyColumns {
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

func (p *pager) read(ctx context.Context, st *statement, condition, orderBy string) error {
	r := newReader(p.table, backend.AllColumns(p.table))
	place := "t.ctid, t.tableoid"
	if len(p.table.Key) > 0 {
		place = "NULL, NULL" // System columns need a right on the whole table.
	}
	sql := fmt.Sprintf("SELECT %s%s FROM %s t WHERE %s ORDER BY %s LIMIT %d",
		place, r.list, relation(p.table), condition, orderBy, p.left)
	return p.session.query(ctx, st, &r, sql, func(values [][]byte) {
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
