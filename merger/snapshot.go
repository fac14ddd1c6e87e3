package merger

import "mergeq/table"

// A Snapshot is a row as it was, so that folds can be undone.
type Snapshot struct {
	row     Row
	values  table.Row
	written []bool
}

// Save puts the row in a snapshot, whose memory it reuses.
func (b *Batch) Save(row *Row, to *Snapshot) {
	b.closeDocuments(row)
	*to = Snapshot{*row, append(to.values[:0], row.Values...), append(to.written[:0], b.writtenOf(row)...)}
}

// Restore undoes the folds since the row was saved.
func (b *Batch) Restore(row *Row, from *Snapshot) {
	b.closeDocuments(row)
	*row = from.row
	for column := range from.values {
		b.put(row, column, &from.values[column])
	}
	copy(b.writtenOf(row), from.written)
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
