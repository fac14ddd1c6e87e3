// Package merger folds writes onto rows. It holds every merge rule, does no I/O and reads no clock.
//
// Each rule is one descriptor in a file of its own, such as rule_max.go. rule.go says what a descriptor
// holds, and lists them all. What the rules share is in Batch.Fold, which handles operations and remembered
// deletes, and in planWrite, which handles nulls and late writes. The cases in testdata show all of it by example.
//
// A Batch holds the rows that some writes touch (batch.go, row.go). Its caller loads those rows, folds each write
// in queue order, and stores Batch.Changes. Three things hold throughout:
//
//   - A write changes all of its columns or none. It is first planned, which can reject it,
//     and then committed, which cannot fail (plan.go). A Snapshot undoes whole writes (snapshot.go).
//   - Merging a write costs the size of the write, and not that of the stored value. So a JSON value that
//     a rule merges into is held as a document until the batch ends (document.go, object.go). So is a state column (sketch.go).
//   - Batch.Bytes follows all the memory that the batch holds, so that its caller can bound it. The batch copies
//     what it keeps of a write (text.go), and no row can outgrow a batch (rowsize.go).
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

// A Tombstone is a remembered delete in a table with a version. It keeps an older write from bringing the row back.
type Tombstone struct {
	// Version is that of the delete.
	Version table.Value
	// At is when the delete was appended to the queue, or zero if that is unknown.
	At time.Time
	// fresh is set if the delete is among the batch's writes.
	fresh bool
}

// holdsAt reports whether a write that was appended at some time is within the window. It is if either time is unknown.
func (t *Tombstone) holdsAt(at time.Time, window time.Duration) bool {
	return at.IsZero() || t.At.IsZero() || at.Sub(t.At) <= window
}

// footprint returns the memory of a tombstone that the batch made. Any other is counted by whoever loaded it.
func (t *Tombstone) footprint() int {
	if t == nil || !t.fresh {
		return 0
	}
	return int(unsafe.Sizeof(*t)) + len(t.Version.S)
}

// Fold applies a write that was appended at the given time, which is zero if it is unknown. It reports whether
// the write had an effect. After an error the row is unchanged, and any but ErrNeedsDefault rejects the write.
func (b *Batch) Fold(row *Row, w *table.Write, at time.Time) (bool, error) {
	if err := b.Plan(row, w, at); err != nil {
		return false, err
	}
	return b.Commit(row, w, at), nil
}

// Plan is the half of Fold that can fail, and it changes no value. It is for a write that must reach several
// batches or none. If it succeeds, the batch's next call must be Commit with the same arguments, or Abandon.
func (b *Batch) Plan(row *Row, w *table.Write, at time.Time) error {
	b.plan.ignored = b.ignores(row, w, at)
	if b.plan.ignored || w.Op == table.Delete {
		return nil
	}
	err := b.planWrite(row, w)
	if err != nil {
		b.Abandon()
	}
	return err
}

// Commit carries out the write that was planned, and reports whether it had an effect.
func (b *Batch) Commit(row *Row, w *table.Write, at time.Time) bool {
	if b.plan.ignored {
		return false
	}
	if w.Op == table.Delete {
		return b.delete(row, w, at)
	}
	b.commit(row)
	b.freeReplacedText()
	return true
}

// Abandon forgets the write that was planned.
func (b *Batch) Abandon() { b.plan.dropEdits() }

// ignores reports whether a write does nothing at all. A late merge or update is not ignored
// as a whole, because some rules still take it.
func (b *Batch) ignores(row *Row, w *table.Write, at time.Time) bool {
	if b.predatesDelete(row, w, at) {
		return true
	}
	switch w.Op {
	case table.Insert:
		return row.Exists()
	case table.Update:
		return !row.Exists()
	case table.Set, table.Delete:
		return b.isLate(row, w, b.table.VersionColumn)
	default:
		return false
	}
}

// predatesDelete reports whether the write's version is below that of a delete that is still remembered.
func (b *Batch) predatesDelete(row *Row, w *table.Write, at time.Time) bool {
	if row.Tombstone == nil || !row.Tombstone.holdsAt(at, b.deleteWindow) {
		return false
	}
	column := b.table.VersionColumn
	return b.table.Open[column].Compare(w.Value(column), row.Tombstone.Version) < 0
}

// isLate reports whether the write's value of a version column is below the row's. The column may be table.None.
func (b *Batch) isLate(row *Row, w *table.Write, column int) bool {
	if column == table.None || !row.Exists() || row.Values[column].State != table.Present {
		return false
	}
	return b.table.Open[column].Compare(w.Value(column), row.Values[column]) < 0
}

// delete removes the row, and reports whether it existed. Even if it did not, the delete's version is remembered.
func (b *Batch) delete(row *Row, w *table.Write, at time.Time) bool {
	if column := b.table.VersionColumn; column != table.None {
		b.bytes -= row.Tombstone.footprint()
		row.Tombstone = &Tombstone{Version: w.Value(column).Clone(), At: at, fresh: true}
		b.bytes += row.Tombstone.footprint()
	}
	b.dropDocuments(row)
	existed := row.Exists()
	row.markDeleted()
	return existed
}

// Overwrites reports whether a write sets the same columns to the same values whatever the
// database holds, so that its row need not be loaded first. It is false if the write has only a key.
func Overwrites(t *table.Table, w *table.Write) bool {
	if w.Op != table.Merge && w.Op != table.Set {
		return false
	}
	if len(w.Cells) == len(t.Key) || t.CountsEveryWrite {
		return false
	}
	for i := range w.Cells {
		cell := &w.Cells[i]
		c := &t.Open[cell.Column]
		ignoredNull := cell.State != table.Present && !c.Rule.StoresNull
		if c.IsVersion || c.NeedsStored() || ignoredNull {
			return false
		}
	}
	return true
}
