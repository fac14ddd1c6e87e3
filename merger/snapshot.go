package merger

import (
	"unsafe"

	"mergeq/table"
)

// A Snapshot is a row as it was, so that folds can be undone. It can be used again, also with a later batch.
type Snapshot struct {
	row     Row
	values  table.Row
	written []bool
	// bytes is the snapshot's memory. It is counted in batchTotal, the snapshotBytes of the batch that saved it last.
	bytes      int
	batchTotal *int
}

// Save puts the row in a snapshot, whose memory it reuses. The snapshot counts toward Bytes until it is used again.
func (b *Batch) Save(row *Row, to *Snapshot) {
	b.closeDocuments(row)
	to.row = *row
	to.values = append(to.values[:0], row.Values...)
	to.written = append(to.written[:0], b.writtenOf(row)...)

	if to.batchTotal != nil {
		*to.batchTotal -= to.bytes
	}
	to.bytes = int(unsafe.Sizeof(*to)) + cap(to.written) + cap(to.values)*int(unsafe.Sizeof(table.Value{}))
	// The texts are the row's too, but the snapshot keeps them when the folds that follow replace them.
	for i := range to.values {
		to.bytes += len(to.values[i].S)
	}
	to.batchTotal = b.snapshotBytes
	*to.batchTotal += to.bytes
}

// Restore undoes the folds since the row was saved, and with them its changes of state.
func (b *Batch) Restore(row *Row, from *Snapshot) {
	b.dropDocuments(row)
	b.bytes += from.row.Tombstone.footprint() - row.Tombstone.footprint()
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
	return row.Exists()
}
