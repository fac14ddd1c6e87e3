package database

import (
	"context"
	"fmt"
	"strings"

	"mergeq/table"
)

// Page visits a table's rows after a bookmark. See Rows.
func (db *DB) Page(ctx context.Context, t *table.Table, after Bookmark, limit int, visit func(Bookmark) bool) error {
	return db.read(ctx, func(ctx context.Context, s Session) error {
		if err := s.Page(ctx, t, after, limit, visit); err != nil {
			return fmt.Errorf("database: read %s: %w", t.Shape.QuotedName, err)
		}
		return nil
	})
}

// Find returns the row with a key, or none.
func (db *DB) Find(ctx context.Context, t *table.Table, key table.Row) (rows []table.Row, err error) {
	err = db.read(ctx, func(ctx context.Context, s Session) error {
		rows, err = find(ctx, s, t, key)
		return err
	})
	return rows, err
}

// Find returns the row with a key as the transaction sees it, or none.
func (v *View) Find(ctx context.Context, t *table.Table, key table.Row) ([]table.Row, error) {
	return find(ctx, v.session, t, key)
}

func find(ctx context.Context, s Session, t *table.Table, key table.Row) (rows []table.Row, err error) {
	if err = s.Load(ctx, t, AllColumns(t), []table.Row{key}, false, func(int) { rows = append(rows, key) }); err != nil {
		err = fmt.Errorf("database: read %s: %w", t.Shape.QuotedName, err)
	}
	return rows, err
}

// AllColumns returns the index of each open column.
func AllColumns(t *table.Table) []int {
	columns := make([]int, len(t.Open))
	for i := range columns {
		columns[i] = i
	}
	return columns
}

// Names lists the columns' quoted names, each after a prefix.
func Names(t *table.Table, prefix string, columns []int) string {
	names := make([]string, len(columns))
	for i, index := range columns {
		names[i] = prefix + table.Quote(t.Open[index].Name)
	}
	return strings.Join(names, ", ")
}
