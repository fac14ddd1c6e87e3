package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"mergeq/database/backend"
	"mergeq/database/standardsql"
	"mergeq/table"
)

// minCopyRows is the number of rows from which COPY is worth its extra round trip.
const minCopyRows = 100

func (s *session) Load(ctx context.Context, t *table.Table, columns []int, rows []table.Row, lock bool, found func(int)) error {
	if !lock && len(rows) == 1 && s.encoding().lacksKey(t, rows[0]) {
		return nil // No row has this key, and asking would be an error.
	}
	st := &statement{table: t, rows: rows}
	r := newReader(t, columns)
	rowIndex := st.rowIndex()
	match := st.matchKey()
	sql := fmt.Sprintf("SELECT %s%s FROM %s JOIN %s t ON %s", rowIndex, r.list, st.source(), relation(t), match)
	if lock {
		sql += " FOR NO KEY UPDATE OF t" // The weaker lock lets the application go on adding children.
	}
	return s.query(ctx, st, &r, sql, func(values [][]byte) {
		i := int(bigEndian.Uint32(values[0]))
		r.read(rows[i], values[1:])
		found(i)
	})
}

func (s *session) Delete(ctx context.Context, t *table.Table, rows []table.Row) (int64, error) {
	st := &statement{table: t, rows: rows}
	match := st.matchKey()
	return s.run(ctx, st, fmt.Sprintf("DELETE FROM %s t USING %s WHERE %s", relation(t), st.source(), match), nil)
}

func (s *session) Update(ctx context.Context, t *table.Table, columns []int, rows []table.Row) (int64, error) {
	if err := s.checkOpaque(ctx, t, columns, rows); err != nil {
		return 0, err
	}
	st := &statement{table: t, rows: rows}
	var sets []string
	for _, index := range columns {
		name := standardsql.Quote(t.Open[index].Name)
		value := st.column(index)
		if backend.AnyAbsent(rows, index) {
			value = fmt.Sprintf("CASE WHEN %s THEN %s ELSE t.%s END", st.has(index), value, name)
		}
		sets = append(sets, name+" = "+value)
	}
	match := st.matchKey()
	sql := fmt.Sprintf("UPDATE %s t SET %s FROM %s WHERE %s", relation(t), strings.Join(sets, ", "), st.source(), match)
	return s.run(ctx, st, sql, nil)
}

func (s *session) Insert(ctx context.Context, t *table.Table, columns []int, rows []table.Row) (int64, error) {
	if t.Shape.QuotedName == s.engine.dialect.Prefix+string(backend.Rejects) {
		s.encoding().escapeRows(t, rows) // A reason may quote the very character that the database lacks.
	}
	count, err := s.insert(ctx, t, columns, rows)
	if err != nil {
		return count, err
	}
	return count, backend.CheckFilter(ctx, s, t, rows, count)
}

func (s *session) insert(ctx context.Context, t *table.Table, columns []int, rows []table.Row) (int64, error) {
	if err := s.checkOpaque(ctx, t, columns, rows); err != nil {
		return 0, err
	}
	st := &statement{table: t, rows: rows}
	if len(columns) == 0 {
		sql := fmt.Sprintf("INSERT INTO %s SELECT FROM generate_series(1, %d)", t.Shape.QuotedName, len(rows))
		return s.run(ctx, st, sql, nil)
	}
	into := fmt.Sprintf("%s (%s)", t.Shape.QuotedName, standardsql.ColumnList(t, "", columns))
	needsCast := func(index int) bool { return codecFor(&t.Open[index].Field).cast }
	// COPY ignores rules, and is refused under row security.
	if len(rows) >= minCopyRows && !t.Shape.Rewritten && !slices.ContainsFunc(columns, needsCast) {
		return s.copy(ctx, into, newCopyData(t, columns, rows))
	}
	var values []string
	for _, index := range columns {
		values = append(values, st.column(index))
	}
	sql := fmt.Sprintf("INSERT INTO %s OVERRIDING SYSTEM VALUE SELECT %s FROM %s", into, strings.Join(values, ", "), st.source())
	return s.run(ctx, st, sql, nil)
}

// checkOpaque has the database read the values of the types that only it understands. Some of those
// report bad text as a syntax error or an internal one, which in any other statement is no row's fault.
func (s *session) checkOpaque(ctx context.Context, t *table.Table, columns []int, rows []table.Row) error {
	st := &statement{table: t, rows: rows}
	var counts []string
	for _, index := range columns {
		c := &t.Open[index]
		hasOpaqueItems := c.Element != nil && c.Element.Opaque
		if c.Opaque || hasOpaqueItems {
			counts = append(counts, "count("+st.column(index)+")")
		}
	}
	if len(counts) == 0 {
		return nil
	}
	_, err := s.run(ctx, st, "SELECT "+strings.Join(counts, ", ")+" FROM "+st.source(), func([][]byte) {})
	if e := objection(err); e != nil && e.Code != noRight {
		return refusal(backend.OwnValues, e)
	}
	return err
}
