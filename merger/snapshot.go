package merger

import (
	"slices"

	"mergeq/table"
)

// A Snapshot is a row as it was, so that folds can be undone.
type Snapshot struct{ row Row }

// Save puts the row in a snapshot, whose memory it reuses.
func (b *Batch) Save(row *Row, to *Snapshot) {
	b.closeDocuments(row)
	values, marks := to.row.Values[:0], to.row.marks[:0]
	to.row = *row
	to.row.Values, to.row.marks = slices.Insert(values, 0, row.Values...), slices.Insert(marks, 0, row.marks...)
}

// Restore undoes the folds since the row was saved.
func (b *Batch) Restore(row *Row, from *Snapshot) {
	b.closeDocuments(row)
	for column := range from.row.Values {
		b.put(row, column, &from.row.Values[column])
	}
	values, marks := row.Values, row.marks
	copy(marks, from.row.marks)
	*row = from.row
	row.Values, row.marks = values, marks
}

// Knows reports whether the row exists, and its Values hold what the database would have in the columns.
func (b *Batch) Knows(row *Row, columns []int) bool {
	b.closeDocuments(row)
	for _, column := range columns {
		if state := row.Values[column].State; state != table.Present && state != table.Null {
			return false
		}
	}
	return row.exists
}
