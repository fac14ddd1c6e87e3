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

func (s *session) Page(ctx context.Context, t *table.Table, after backend.Bookmark, limit int, visit func(backend.Bookmark) bool) error {
	p := &pager{session: s, table: t, last: after, left: limit, visit: visit}
	if len(t.Key) > 0 {
		return p.byKey(ctx)
	}
	// Sorting by place reads all that is in range, so the nearest blocks are tried first.
	for _, blocks := range []int64{int64(limit)/32 + 2, int64(limit) + 2, math.MaxUint32} {
		if err := p.byPlace(ctx, blocks); err != nil || p.left == 0 {
			return err
		}
	}
	return nil
}

type pager struct {
	session *session
	table   *table.Table
	last    backend.Bookmark
	left    int
	visit   func(backend.Bookmark) bool
}

func (p *pager) byKey(ctx context.Context) error {
	st, key := &statement{table: p.table}, standardsql.ColumnList(p.table, "t.", p.table.KeyColumns)
	condition := "(" + key + ") IS NOT NULL" + standardsql.AndFilter(p.table)
	if p.last.Row != nil {
		st.rows = []table.Row{p.last.Row}
		var bounds []string
		for _, index := range p.table.KeyColumns {
			// A comparison of rows cannot name an operator for each column, so it has to find them.
			if schema := p.table.Open[index].OperatorSchema; schema != "" {
				st.schemas = append(st.schemas, schema)
			}
			st.outputs = nil
			value := st.column(index)
			bounds = append(bounds, "(SELECT "+value+" FROM "+st.source()+")")
		}
		condition += " AND (" + key + ") > (" + strings.Join(bounds, ", ") + ")"
	}
	return p.read(ctx, st, condition, key)
}

// byPlace reads in physical order: block, item in the block, and partition.
func (p *pager) byPlace(ctx context.Context, blocks int64) error {
	var at [3]int64
	copy(at[:], p.last.Place)
	block, item, partition := uint32(at[0]), uint16(at[1]), uint32(at[2])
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
	sql := fmt.Sprintf("SELECT %s%s FROM %s t WHERE %s ORDER BY %s LIMIT %d", place, r.list, relation(p.table), condition, orderBy, p.left)
	return p.session.query(ctx, st, &r, sql, func(values [][]byte) {
		if p.left == 0 {
			return
		}
		p.last = backend.Bookmark{Row: make(table.Row, len(p.table.Open))}
		if tid := values[0]; tid != nil {
			p.last.Place = []int64{int64(order.Uint32(tid)), int64(order.Uint16(tid[4:])), int64(order.Uint32(values[1]))}
		}
		r.read(p.last.Row, values[2:])
		if p.left--; !p.visit(p.last) {
			p.left = 0
		}
	})
}
