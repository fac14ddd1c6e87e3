package merger

import (
	"iter"
	"slices"
	"time"
	"unsafe"

	"mergeq/table"
)

// A Batch is the rows that some writes touch. For each write, its caller gets the Row, loads that if need be
// (Row.StartLoad, and Loaded if the database has it), and calls Fold. After the last write it calls Changes once.
//
// The batch owns the rows and copies what it keeps of a write. It is not safe for concurrent use.
type Batch struct {
	table *table.Table
	rows  []*Row
	// byKey finds a row by its canonical key. It is empty for a table without a key.
	byKey map[string]*Row
	// sorted is set while rows is in key order.
	sorted bool
	// written says of each column of each row whether a write has set it.
	written []bool
	plan    plan
	// canOutgrow is set if the table has the columns for a row to pass maxRowBytes.
	canOutgrow bool
	// deleteWindow is how long a tombstone holds off older versions.
	deleteWindow time.Duration

	// bytes is the memory of the rows, their values and their documents.
	bytes int
	// snapshotBytes is the memory of the batch's snapshots. It stands apart so that they can outlive the batch.
	snapshotBytes *int

	// keys and values hold the rows' copies of the text that came from writes.
	keys, values textArena
	// replaced is how much of the text in values' blocks is no longer used.
	replaced int

	// Rows are cut from blocks, which costs the collector far less than one allocation each.
	spareRows   []Row
	spareValues []table.Value
}

// NewBatch returns an empty Batch.
func NewBatch(t *table.Table) *Batch {
	// One column alone cannot reach maxRowBytes, because the limits on a write and on a document are lower.
	accumulating := 0
	for i := range t.Open {
		if accumulates(&t.Open[i]) {
			accumulating++
		}
	}
	return &Batch{
		table:         t,
		byKey:         map[string]*Row{},
		plan:          newPlan(t),
		canOutgrow:    accumulating > 1,
		deleteWindow:  time.Duration(t.DedupWindow),
		snapshotBytes: new(int),
	}
}

// NewRoutedBatch returns an empty Batch for one of a router's tables. It remembers deletes for
// the stream's dedup window, since a table that a shared stream feeds has none of its own.
func NewRoutedBatch(r *table.Router, index int) *Batch {
	b := NewBatch(r.Tables[index])
	b.deleteWindow = time.Duration(r.DedupWindow)
	return b
}

// Row returns the row that a write is for. A row that is new to the batch holds only its key.
func (b *Batch) Row(w *table.Write) *Row {
	if w.Key == "" {
		row := b.allocate()
		row.state = rowMissing
		return row
	}
	row := b.byKey[w.Key]
	if row != nil {
		return row
	}
	row = b.allocate()
	row.Key = b.keys.keep(w.Key)
	b.byKey[row.Key] = row
	b.bytes += len(row.Key)
	for _, column := range b.table.KeyColumns {
		b.put(row, column, new(w.Value(column)))
	}
	return row
}

// Len returns the number of rows that writes have touched.
func (b *Batch) Len() int { return len(b.rows) }

// Unloaded returns the rows that the database has not been asked for, in key order.
func (b *Batch) Unloaded() []*Row {
	b.sort()
	return slices.DeleteFunc(slices.Clone(b.rows), (*Row).LoadStarted)
}

func (b *Batch) sort() {
	if !b.sorted && len(b.table.Key) > 0 {
		SortByKey(b.rows)
	}
	b.sorted = true
}

// allocate adds an empty row to the batch.
func (b *Batch) allocate() *Row {
	width := len(b.table.Open)
	if len(b.spareRows) == 0 {
		b.allocateBlock(width)
	}
	row := &b.spareRows[0]
	b.spareRows = b.spareRows[1:]
	row.Values = b.spareValues[:width:width]
	b.spareValues = b.spareValues[width:]

	row.number = int32(len(b.rows))
	b.rows = append(b.rows, row)
	b.sorted = false
	return row
}

const (
	minBlockRows = 4
	maxBlockRows = 512
	// maxBlockValues keeps the unused part of a wide table's last block small.
	maxBlockValues = 8192
)

// allocateBlock makes spare rows. Blocks double with the batch, so that a small batch stays small.
func (b *Batch) allocateBlock(width int) {
	n := max(len(b.rows), minBlockRows)
	n = min(n, maxBlockRows, max(maxBlockValues/width, 1))
	b.spareRows = make([]Row, n)
	b.spareValues = make([]table.Value, n*width)
	b.written = append(b.written, make([]bool, n*width)...)
	b.bytes += n * (int(unsafe.Sizeof(Row{})) + width*int(unsafe.Sizeof(table.Value{})))
}

// writtenOf returns the row's part of b.written.
func (b *Batch) writtenOf(row *Row) []bool {
	return b.written[int(row.number)*len(row.Values):][:len(row.Values)]
}

// Loaded notes that the database has the row, and that Values now holds what the rules need of it.
// It must follow Row.StartLoad.
func (b *Batch) Loaded(row *Row) {
	row.state = rowStored
	for i := range row.Values {
		b.bytes += len(row.Values[i].S)
	}
}

// put sets a column. It copies the value's text, which may be part of a record.
func (b *Batch) put(row *Row, column int, value *table.Value) {
	old := &row.Values[column]
	old.N = value.N
	old.State = value.State
	if value.S != "" || old.S != "" {
		b.bytes += len(value.S) - len(old.S)
		if len(old.S) <= maxSharedText {
			b.replaced += len(old.S)
		}
		old.S = b.values.keep(value.S)
	}
}

// mapEntryBytes is the average memory of an entry in byKey. A slot takes 25 bytes, and a map is 44% to 88% full.
const mapEntryBytes = 44

// Bytes returns the memory that the batch and its snapshots hold, before the allocator's rounding.
func (b *Batch) Bytes() int {
	lists := len(b.byKey)*mapEntryBytes + cap(b.rows)*int(unsafe.Sizeof(&Row{})) + cap(b.written)
	return int(unsafe.Sizeof(*b)) + b.bytes + b.replaced + lists + *b.snapshotBytes
}

// Changes ends the batch, and returns what the database must do, in key order.
func (b *Batch) Changes() table.Changes {
	b.sort()
	var changes table.Changes
	for _, row := range b.rows {
		b.closeDocuments(row)
		switch row.state {
		case rowUnknown, rowMissing:
			// There was no row, and there is none now.
		case rowUpserted:
			b.dropUnwritten(row)
			changes.Upserted = append(changes.Upserted, row.Values)
		case rowNew:
			changes.Inserted = append(changes.Inserted, row.Values)
		case rowStored:
			if b.dropUnwritten(row) {
				changes.Changed = append(changes.Changed, row.Values)
			}
		case rowDeleted:
			changes.Deleted = append(changes.Deleted, row.Values)
		case rowReplaced:
			changes.Deleted = append(changes.Deleted, row.Values)
			changes.Inserted = append(changes.Inserted, row.Values)
		}
	}
	return changes
}

// dropUnwritten leaves only the key and the written columns, and reports whether any column was written.
func (b *Batch) dropUnwritten(row *Row) bool {
	for i, written := range b.writtenOf(row) {
		if !written && !b.table.Open[i].IsKey {
			row.Values[i] = table.Value{}
		}
	}
	return slices.Contains(b.writtenOf(row), true)
}

// Tombstones yields the deletes to remember, by canonical key.
func (b *Batch) Tombstones() iter.Seq2[string, Tombstone] {
	return func(yield func(string, Tombstone) bool) {
		if b.table.VersionColumn == table.None {
			return
		}
		for _, row := range b.rows {
			if row.Tombstone == nil || !row.Tombstone.fresh {
				continue
			}
			if !yield(row.Key, *row.Tombstone) {
				return
			}
		}
	}
}
