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
	bytes   int
	plan    plan

	keys, values texts
	// replaced is how much of the text in values is no longer used.
	replaced int
	// warmth only keeps the compiler from dropping the reads that warm the cache.
	warmth int

	// Rows are cut from blocks, which costs the collector far less than one allocation each.
	spareRows   []Row
	spareValues []table.Value
}

// NewBatch returns an empty Batch.
func NewBatch(t *table.Table) *Batch {
	return &Batch{table: t, index: newIndex(), plan: plan{sums: make([]table.Value, len(t.Open))}}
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
	const indexEntry = 48
	width := len(b.table.Open)
	if len(b.spareRows) == 0 {
		n := min(max(len(b.rows), 4), 512)
		b.spareRows, b.spareValues = make([]Row, n), make([]table.Value, n*width)
		b.written = append(b.written, make([]bool, n*width)...)
	}
	row := &b.spareRows[0]
	row.Values, row.number = b.spareValues[:width:width], int32(len(b.rows))
	b.spareRows, b.spareValues = b.spareRows[1:], b.spareValues[width:]
	b.rows, b.sorted = append(b.rows, row), false
	b.bytes += int(unsafe.Sizeof(*row)) + width*int(unsafe.Sizeof(table.Value{})+1) + indexEntry
	return row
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
		b.replaced += len(old.S)
		old.S = b.values.keep(value.S)
	}
}

// Bytes estimates the memory that the batch holds.
func (b *Batch) Bytes() int { return b.bytes }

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
			changes.Presumed = append(changes.Presumed, row.Values)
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
