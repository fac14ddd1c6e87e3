package table

import (
	"fmt"
	"slices"
)

// A Projection is the columns that a reader has chosen, in the reader's order. It is not safe for concurrent use.
type Projection struct {
	// Table has only those columns. It is good for formatting the rows that Apply returns, and for nothing else.
	Table *Table
	// Columns indexes the whole table's Open.
	Columns []int

	scratch Row
}

// Project chooses columns by name. No names choose all that are declared.
func (t *Table) Project(names []string) (*Projection, error) {
	if len(names) == 0 {
		p := &Projection{Table: t, Columns: make([]int, len(t.Columns))}
		for i := range p.Columns {
			p.Columns[i] = i
		}
		return p, nil
	}
	p := &Projection{Table: &Table{}, scratch: make(Row, len(t.Open))}
	for _, name := range names {
		column, ok := t.byName[name]
		if !ok {
			return nil, fmt.Errorf("the table has no column %.80q: its definition lists them", name)
		}
		if slices.Contains(p.Columns, column) {
			return nil, fmt.Errorf("%q is listed twice", name)
		}
		p.Columns = append(p.Columns, column)
		p.Table.Columns = append(p.Table.Columns, t.Columns[column])
		p.Table.Open = append(p.Table.Open, t.Open[column])
	}
	return p, nil
}

// Apply turns a row of the whole table into one of p.Table. It reuses the row's memory, and so changes it.
func (p *Projection) Apply(row Row) Row {
	if p.scratch == nil {
		return row
	}
	copy(p.scratch, row)
	for i, column := range p.Columns {
		row[i] = p.scratch[column]
	}
	return row[:len(p.Columns)]
}
