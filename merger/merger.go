// Package merger folds writes onto rows. It holds every merge rule, and does no I/O.
//
// A Batch holds the rows that some writes touch. Each write is first planned, which can reject it,
// and then committed, which cannot fail. JSON values that rules merge into are held as documents
// until the batch ends. Bytes follows all that the batch holds, so that its caller can bound it.
package merger

import (
	"errors"
	"time"
	"unsafe"

	"mergeq/table"
)

// ErrNeedsDefault means that a write merges into a default that only the database can
// compute. The row must be stored and loaded again before it takes this write or a later one.
var ErrNeedsDefault = errors.New("the row needs its defaults")

// A Tombstone is a remembered delete.
type Tombstone struct {
	// Version is absent if no delete is remembered.
	Version table.Value
	At      time.Time
	// fresh is set if the delete is among the batch's writes.
	fresh bool
}

// footprint returns the memory of a tombstone that the batch made. Whoever recalled any other counts that.
func (t *Tombstone) footprint() int {
	if t == nil || !t.fresh {
		return 0
	}
	return int(unsafe.Sizeof(*t)) + len(t.Version.S)
}

// Fold applies a write that was appended at the given time. It reports whether the write
// had an effect. After an error the row is unchanged, and any but ErrNeedsDefault rejects the write.
func (b *Batch) Fold(row *Row, w *table.Write, at time.Time) (bool, error) {
	if b.predatesDelete(row, w, at) {
		return false, nil
	}
	late := isLate(b.table, row, w, b.table.VersionColumn)
	switch {
	case late && (w.Op == table.Set || w.Op == table.Delete),
		row.Exists() && w.Op == table.Insert,
		!row.Exists() && w.Op == table.Update:
		return false, nil
	case w.Op == table.Delete:
		return b.delete(row, w, at), nil
	}
	if err := b.planWrite(row, w); err != nil {
		b.plan.dropEdits()
		return false, err
	}
	b.commit(row)
	b.compact()
	return true, nil
}

// Overwrites reports whether a write sets the same columns to the same values whatever the
// database holds, so that its row need not be loaded first.
func Overwrites(t *table.Table, w *table.Write) bool {
	if w.Op != table.Merge && w.Op != table.Set || len(w.Cells) == len(t.Key) {
		return false
	}
	for i := range w.Cells {
		c := &t.Open[w.Cells[i].Column]
		if c.IsVersion || c.NeedsStored() || !c.Rule.StoresNull && w.Cells[i].State != table.Present {
			return false
		}
	}
	return true
}

func (b *Batch) predatesDelete(row *Row, w *table.Write, at time.Time) bool {
	if row.Tombstone == nil || at.Sub(row.Tombstone.At) > time.Duration(b.table.DedupWindow) {
		return false
	}
	column := b.table.VersionColumn
	return b.table.Open[column].Compare(w.Value(column), row.Tombstone.Version) < 0
}

// isLate reports whether the write's value of a version column is below the row's.
func isLate(t *table.Table, row *Row, w *table.Write, column int) bool {
	return column != table.None && row.Exists() && row.Values[column].State == table.Present &&
		t.Open[column].Compare(w.Value(column), row.Values[column]) < 0
}

func (b *Batch) delete(row *Row, w *table.Write, at time.Time) bool {
	if column := b.table.VersionColumn; column != table.None {
		b.bytes -= row.Tombstone.footprint()
		row.Tombstone = &Tombstone{w.Value(column).Clone(), at, true}
		b.bytes += row.Tombstone.footprint()
	}
	b.dropDocuments(row)
	existed := row.Exists()
	row.markDeleted()
	return existed
}
