// Package merger folds writes onto rows. It holds every merge rule, and does no I/O.
package merger

import (
	"errors"
	"fmt"
	"time"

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
		row.exists && w.Op == table.Insert,
		!row.exists && w.Op == table.Update:
		return false, nil
	case w.Op == table.Delete:
		return b.delete(row, w, at), nil
	}
	if err := b.plan(row, w); err != nil {
		return false, err
	}
	b.commit(row)
	return true, nil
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
	return column != table.None && row.exists && row.Values[column].State == table.Present &&
		t.Open[column].Compare(w.Value(column), row.Values[column]) < 0
}

func (b *Batch) delete(row *Row, w *table.Write, at time.Time) bool {
	if column := b.table.VersionColumn; column != table.None {
		row.Tombstone, row.buried = &Tombstone{w.Value(column).Clone(), at}, true
	}
	existed := row.exists
	row.exists, row.deleted, row.documents = false, row.stored, nil
	return existed
}

// A step is the planned change of one column: a new value, or an edit to its document.
type step struct {
	column   int
	value    table.Value
	document document
	edit     func()
}

// plan works out every column's change before any is made, so that a rejected write changes none.
func (b *Batch) plan(row *Row, w *table.Write) error {
	b.steps = b.steps[:0]
	for i := range w.Cells {
		cell := &w.Cells[i]
		c := &b.table.Open[cell.Column]
		var err error
		switch {
		case c.IsKey && row.exists, isLate(b.table, row, w, c.Guard):
		case c.IsKey, c.Rule == table.Last, w.Op == table.Set && !keepsHighest(row, c, cell.Column):
			b.steps = append(b.steps, step{column: cell.Column, value: cell.Value})
		case cell.State == table.Present:
			err = b.planRule(row, c, cell)
		}
		if err != nil {
			return fmt.Errorf("column %q: %w", c.Name, err)
		}
	}
	return nil
}

// keepsHighest reports whether even a set must not lower the column. It can replace a version that is unreadable.
func keepsHighest(row *Row, c *table.Column, column int) bool {
	return c.IsVersion && row.Values[column].State != table.Foreign
}

func (b *Batch) planRule(row *Row, c *table.Column, cell *table.Cell) (err error) {
	stored, next := table.NullValue, cell.Value
	if row.exists {
		stored = row.Values[cell.Column]
	}
	switch {
	case c.Rule == table.Coalesce:
	case stored.State == table.Absent:
		return ErrNeedsDefault
	case stored.State == table.Foreign && c.Rule != table.First:
		return unmergeable(c, stored.S)
	case c.Type == table.JSON && c.Rule != table.First:
		return b.planEdit(row, c, cell, stored)
	case stored.State == table.Null:
	case c.Rule == table.Sum:
		next, err = c.Add(stored, next)
	case c.Rule == table.First,
		c.Rule == table.Min && c.Compare(next, stored) >= 0,
		c.Rule == table.Max && c.Compare(next, stored) <= 0:
		return nil
	}
	b.steps = append(b.steps, step{column: cell.Column, value: next})
	return err
}

func (b *Batch) planEdit(row *Row, c *table.Column, cell *table.Cell, stored table.Value) (err error) {
	s := step{column: cell.Column, value: table.S("")}
	if row.documents != nil {
		s.document = row.documents[cell.Column]
	}
	if s.document == nil {
		if s.document, err = openDocument(c, stored); err != nil {
			return err
		}
	}
	var size int
	if s.edit, size, err = s.document.plan(cell.S); err != nil {
		return err
	}
	if size > table.MaxDocumentBytes {
		return fmt.Errorf("the value %w", table.ErrDocumentSize)
	}
	b.steps = append(b.steps, s)
	return nil
}

func (b *Batch) commit(row *Row) {
	if !row.exists {
		row.exists = true
		for i := range row.Values {
			b.put(row, i, &b.table.Open[i].Initial)
		}
	}
	for i := range b.steps {
		s := &b.steps[i]
		b.borrow(row, s.column, &s.value)
		row.marks[s.column] |= written
		if s.edit != nil || row.documents != nil {
			b.edit(row, s)
		}
	}
}

func (b *Batch) put(row *Row, column int, value *table.Value) {
	b.bytes += len(value.S) - len(row.Values[column].S)
	row.Values[column] = *value
}

// closeDocuments turns the documents that are being edited back into values.
func (b *Batch) closeDocuments(row *Row) {
	for column, document := range row.documents {
		if document != nil {
			b.bytes -= document.footprint()
			b.put(row, column, new(table.S(string(document.appendTo(nil)))))
		}
	}
	row.documents = nil
}

func (b *Batch) edit(row *Row, s *step) {
	if row.documents == nil {
		row.documents = make([]document, len(row.Values))
	}
	if previous := row.documents[s.column]; previous != nil {
		b.bytes -= previous.footprint()
	}
	if row.documents[s.column] = s.document; s.edit != nil {
		s.edit()
		b.bytes += s.document.footprint()
	}
}
