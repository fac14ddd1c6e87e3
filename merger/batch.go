package merger

import (
	"iter"
	"slices"
	"unsafe"

	"mergeq/table"
)

// A Row is one key's state while writes are folded onto it. It fills one cache line.
type Row struct {
	// Key is the canonical key.
	Key string
	// Values is absent where a value was not loaded, or is a default that the database computes.
	Values table.Row
	// Tombstone is the delete that is remembered for the key, if any.
	Tombstone *Tombstone

	documents *documents
	// number counts the rows that joined the batch before this one.
	number int32

	asked   bool // the database has been asked for the row, or need not be
	stored  bool // it has a row for the key
	deleted bool // that row is to be deleted
	exists  bool // the writes so far leave a row
}

// A Batch is the rows that some writes touch.
type Batch struct {
	table *table.Table
	index index
	rows  []*Row
	// sorted is set while rows is in key order.
	sorted bool
	// written says of each column of each row whether a write has set it.
	written []bool
	plan    plan
	// canOutgrow is set if the table has the columns for a row to pass maxRowBytes.
	canOutgrow bool

	// bytes is the memory of the rows, their values and their documents.
	bytes int
	// snapshotBytes is the memory of the batch's snapshots. It stands apart so that they can outlive the batch.
	snapshotBytes *int

	keys, values texts
	// replaced is how much of the text in values' blocks is no longer used.
	replaced int
	// warmth only keeps the compiler from dropping the reads that warm the cache.
	warmth int

	// Rows are cut from blocks, which costs the collector far less than one allocation each.
	spareRows   []Row
	spareValues []table.Value
}

// NewBatch returns an empty Batch.
func NewBatch(t *table.Table) *Batch {
	// A write or a document has a lower limit of its own, so one column cannot pass the row's.
	accumulating := 0
	for i := range t.Open {
		if accumulates(&t.Open[i]) {
			accumulating++
		}
	}
	return &Batch{
		table: t, index: newIndex(), plan: plan{sums: make([]table.Value, len(t.Open))},
		canOutgrow: accumulating > 1, snapshotBytes: new(int),
	}
}

// Row returns the row that a write is for. A row that is new to the batch holds only its key.
func (b *Batch) Row(w *table.Write) *Row {
	if w.Key == "" {
		row := b.allocate()
		row.asked = true
		return row
	}
	hash := b.index.hash(w.Key)
	row := b.index.find(w.Key, hash)
	if row != nil {
		return row
	}
	row = b.allocate()
	row.Key = b.keys.keep(w.Key)
	b.index.add(row, hash)
	b.bytes += len(row.Key)
	for _, column := range b.table.KeyColumns {
		b.put(row, column, new(w.Value(column)))
	}
	return row
}

// Asked reports whether the database has been asked for the row. Until then the row can take
// only the writes that Overwrites allows.
func (r *Row) Asked() bool { return r.asked }

// Exists reports whether the writes so far leave a row.
func (r *Row) Exists() bool { return r.exists }

// Stored reports whether the database showed a row for the key.
func (r *Row) Stored() bool { return r.stored }

// Len returns the number of rows that writes have touched.
func (b *Batch) Len() int { return len(b.rows) }

// Ask notes that the database is being asked for the row. If it has it, Loaded must follow.
func (r *Row) Ask() { r.asked = true }

// Unasked returns the rows that the database has not been asked for, in key order.
func (b *Batch) Unasked() []*Row {
	b.sort()
	return slices.DeleteFunc(slices.Clone(b.rows), (*Row).Asked)
}

func (b *Batch) sort() {
	if !b.sorted && len(b.table.Key) > 0 {
		SortByKey(b.rows)
	}
	b.sorted = true
}

func (b *Batch) allocate() *Row {
	width := len(b.table.Open)
	if len(b.spareRows) == 0 {
		b.allocateBlock(width)
	}
	row := &b.spareRows[0]
	row.Values, row.number = b.spareValues[:width:width], int32(len(b.rows))
	b.spareRows, b.spareValues = b.spareRows[1:], b.spareValues[width:]
	b.rows, b.sorted = append(b.rows, row), false
	return row
}

// maxBlockValues keeps the unused part of a wide table's last block small.
const maxBlockValues = 8192

func (b *Batch) allocateBlock(width int) {
	n := min(max(len(b.rows), 4), 512, max(maxBlockValues/width, 1))
	b.spareRows, b.spareValues = make([]Row, n), make([]table.Value, n*width)
	b.written = append(b.written, make([]bool, n*width)...)
	b.bytes += n * (int(unsafe.Sizeof(Row{})) + width*int(unsafe.Sizeof(table.Value{})))
}

func (b *Batch) writtenOf(row *Row) []bool {
	return b.written[int(row.number)*len(row.Values):][:len(row.Values)]
}

// Loaded notes that the database has the row, and that Values now holds what the rules need of it.
func (b *Batch) Loaded(row *Row) {
	row.stored, row.exists = true, true
	for i := range row.Values {
		b.bytes += len(row.Values[i].S)
	}
}

// put sets a column to a value that may be part of a record.
func (b *Batch) put(row *Row, column int, value *table.Value) {
	old := &row.Values[column]
	old.N, old.State = value.N, value.State
	if value.S != "" || old.S != "" {
		b.bytes += len(value.S) - len(old.S)
		if len(old.S) <= maxSharedText {
			b.replaced += len(old.S)
		}
		old.S = b.values.keep(value.S)
	}
}

// Bytes returns the memory that the batch and its snapshots hold, before the allocator's rounding.
func (b *Batch) Bytes() int {
	lists := len(b.index.slots)*int(unsafe.Sizeof(slot{})) + cap(b.rows)*int(unsafe.Sizeof(&Row{})) + cap(b.written)
	return b.bytes + b.replaced + lists + *b.snapshotBytes
}

// Changes ends the batch, and returns what the database must do, in key order.
func (b *Batch) Changes() table.Changes {
	b.sort()
	var changes table.Changes
	for i, row := range b.rows {
		b.WarmRows(b.rows, i)
		b.closeDocuments(row)
		if row.deleted {
			changes.Deleted = append(changes.Deleted, row.Values)
		}
		switch {
		case !row.exists:
		case !row.asked:
			b.dropUnwritten(row)
			changes.Blind = append(changes.Blind, row.Values)
		case !row.stored || row.deleted:
			changes.Inserted = append(changes.Inserted, row.Values)
		case b.dropUnwritten(row):
			changes.Changed = append(changes.Changed, row.Values)
		}
	}
	return changes
}

// dropUnwritten leaves only the key and the written columns, and reports whether there are any.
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
			if row.Tombstone != nil && row.Tombstone.fresh && !yield(row.Key, *row.Tombstone) {
				return
			}
		}
	}
}

// SortByKey puts rows in the order that an index is cheapest to visit in.
func SortByKey(rows []*Row) {
	table.SortByKey(rows, func(row *Row) string { return row.Key })
}
