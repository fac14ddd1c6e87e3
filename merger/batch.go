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

	marks []mark
	// documents holds the JSON columns that are being edited. Each supersedes its entry in Values.
	documents []document

	stored  bool // the database has a row for the key
	deleted bool // that row is to be deleted
	exists  bool // the writes so far leave a row
	buried  bool // Tombstone is new
	lent    bool // the row is among Batch.lent
}

// A mark holds flags about one column of a row.
type mark uint8

const (
	written  mark = 1 << iota
	borrowed      // the value's text is still part of a record
)

// A Batch is the rows that some writes touch.
type Batch struct {
	table *table.Table
	index map[string]*Row
	rows  []*Row
	// lent are the rows that have borrowed text.
	lent  []*Row
	bytes int
	steps []step
	// warmth only keeps the compiler from dropping the reads of Warm.
	warmth int

	// Rows are cut from blocks, which costs the collector far less than one allocation each.
	spareRows   []Row
	spareValues []table.Value
	spareMarks  []mark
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
		b.borrow(row, column, new(w.Value(column)))
	}
	return row, true
}

func (b *Batch) allocate() *Row {
	const indexEntry = 48
	width := len(b.table.Open)
	if len(b.spareRows) == 0 {
		n := min(max(len(b.rows), 4), 512)
		b.spareRows, b.spareValues, b.spareMarks = make([]Row, n), make([]table.Value, n*width), make([]mark, n*width)
	}
	row := &b.spareRows[0]
	row.Values, row.marks = b.spareValues[:width:width], b.spareMarks[:width:width]
	b.spareRows, b.spareValues, b.spareMarks = b.spareRows[1:], b.spareValues[width:], b.spareMarks[width:]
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

// Warm is for each turn of a loop over rows, and now and then reads those ahead. The processor
// waits for these cache misses together, where the loop would wait for each in turn.
func (b *Batch) Warm(rows []*Row, next int) {
	const ahead, perCacheLine = 64, 2
	if next%ahead != 0 {
		return
	}
	for _, row := range rows[next:min(next+ahead, len(rows))] {
		b.warmth += len(row.Key) + int(row.marks[0]) + int(row.Values[len(row.Values)-1].State)
		for i := 0; i < min(len(row.Values), 4*perCacheLine); i += perCacheLine {
			b.warmth += int(row.Values[i].State)
		}
	}
}

// borrow sets a value without copying its text, since a hot row's is soon replaced.
func (b *Batch) borrow(row *Row, column int, value *table.Value) {
	b.put(row, column, value)
	if value.S == "" {
		return
	}
	if row.marks[column] |= borrowed; !row.lent {
		row.lent, b.lent = true, append(b.lent, row)
	}
}

// Detach copies the text that rows still share with writes, so that they keep no record in memory.
func (b *Batch) Detach() {
	for n, row := range b.lent {
		b.Warm(b.lent, n)
		for i, m := range row.marks {
			if m&borrowed != 0 {
				row.Values[i], row.marks[i] = row.Values[i].Clone(), m&^borrowed
			}
		}
		row.lent = false
	}
	b.lent = b.lent[:0]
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
	for i, m := range row.marks {
		if m&written == 0 && !b.table.Open[i].IsKey {
			row.Values[i] = table.Value{}
		}
	}
	return slices.ContainsFunc(row.marks, func(m mark) bool { return m&written != 0 })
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
	table.SortByKey(rows, func(row *Row) string { return row.Key })
}
