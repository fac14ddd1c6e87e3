package merger

import (
	"iter"
	"slices"
	"strings"
	"unsafe"

	"mergeq/table"
)

// A Row is one key's state while writes are folded onto it.
type Row struct {
	// Key is the canonical key.
	Key string
	// Values is absent where a value was not loaded, or is a default that the database computes.
	Values table.Row
	// Tombstone is the delete that is remembered for the key, if any.
	Tombstone *Tombstone

	written []bool
	// documents holds the JSON columns that are being edited. Each supersedes its entry in Values.
	documents []document

	stored  bool // the database has a row for the key
	deleted bool // that row is to be deleted
	exists  bool // the writes so far leave a row
	buried  bool // Tombstone is new
}

// A Batch is the rows that some writes touch.
type Batch struct {
	table *table.Table
	index map[string]*Row
	rows  []*Row
	bytes int
	steps []step

	// Rows are cut from blocks, which costs the collector far less than one allocation each.
	spareRows    []Row
	spareValues  []table.Value
	spareWritten []bool
}

// NewBatch returns an empty Batch.
func NewBatch(t *table.Table) *Batch {
	return &Batch{table: t, index: map[string]*Row{}}
}

// Row returns the row that a write is for. If unseen is set, the row holds only its key,
// and must be given to Loaded before the first Fold if the database has it.
func (b *Batch) Row(w *table.Write) (row *Row, unseen bool) {
	if row := b.index[w.Key]; row != nil {
		return row, false
	}
	row = b.allocate()
	if w.Key == "" {
		return row, false
	}
	row.Key = strings.Clone(w.Key)
	b.index[row.Key] = row
	b.bytes += len(row.Key)
	for _, column := range b.table.KeyColumns {
		b.set(row, column, w.Value(column))
	}
	return row, true
}

func (b *Batch) allocate() *Row {
	const indexEntry = 48
	width := len(b.table.Open)
	if len(b.spareRows) == 0 {
		n := min(max(len(b.rows), 4), 512)
		b.spareRows, b.spareValues, b.spareWritten = make([]Row, n), make([]table.Value, n*width), make([]bool, n*width)
	}
	row := &b.spareRows[0]
	row.Values, row.written = b.spareValues[:width:width], b.spareWritten[:width:width]
	b.spareRows, b.spareValues, b.spareWritten = b.spareRows[1:], b.spareValues[width:], b.spareWritten[width:]
	b.rows = append(b.rows, row)
	b.bytes += int(unsafe.Sizeof(*row)) + width*int(unsafe.Sizeof(table.Value{})+1) + indexEntry
	return row
}

// Loaded notes that the database has the row, and that Values now holds what the rules need of it.
func (b *Batch) Loaded(row *Row) {
	row.stored, row.exists = true, true
	for i := range row.Values {
		b.bytes += len(row.Values[i].S)
	}
}

// Bytes estimates the memory that the batch holds.
func (b *Batch) Bytes() int { return b.bytes }

// Changes ends the batch, and returns what the database must do, in key order.
func (b *Batch) Changes() table.Changes {
	if len(b.table.Key) > 0 {
		SortByKey(b.rows)
	}
	var changes table.Changes
	for _, row := range b.rows {
		b.closeDocuments(row)
		if row.deleted {
			changes.Deleted = append(changes.Deleted, row.Values)
		}
		switch {
		case !row.exists:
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
	for i, written := range row.written {
		if !written && !b.table.Open[i].IsKey {
			row.Values[i] = table.Value{}
		}
	}
	return slices.Contains(row.written, true)
}

// Tombstones yields the deletes to remember, by canonical key.
func (b *Batch) Tombstones() iter.Seq2[string, Tombstone] {
	return func(yield func(string, Tombstone) bool) {
		for _, row := range b.rows {
			if row.buried && !yield(row.Key, *row.Tombstone) {
				return
			}
		}
	}
}

// SortByKey puts rows in the order that an index is cheapest to visit in.
func SortByKey(rows []*Row) {
	slices.SortFunc(rows, func(a, b *Row) int { return strings.Compare(a.Key, b.Key) })
}
