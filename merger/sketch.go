package merger

import (
	"errors"
	"fmt"

	"mergeq/table"
)

// A sketch is the open form of a state column: a summary, of bounded size, of the values that a row has been given.
// Its bytes depend only on those values, and not on their order or on where it was stored and opened again.
//
// The first write that adds to a column opens its state. The row holds the sketch, which supersedes both columns in
// Row.Values, until closeDocuments computes them. So a row pays for that once in a batch, however many writes it has.
type sketch interface {
	// add takes a present value, as the rule's Read returned it.
	add(value table.Value)
	// result returns the column's value. The sketch is not empty.
	result() table.Value
	// encode returns the state to store.
	encode() []byte
	// footprint returns the memory that the sketch holds.
	footprint() int
}

// An addition is the planned change of a column's sketch.
type addition struct {
	column int
	sketch sketch
	// value points into the write.
	value *table.Value
}

// A state that is missing or damaged rejects the write. Starting a new one would silently forget the row's earlier values.
var (
	errNoState      = errors.New("is null, though the column has a value")
	errDamagedState = errors.New("is damaged, or is another rule's")
)

// sketch returns a column's open sketch, or nil.
func (r *Row) sketch(column int) sketch {
	if r.documents == nil || r.documents.sketches == nil {
		return nil
	}
	return r.documents.sketches[column]
}

// planAddition plans to add a present value to a column's sketch. A set adds it to a new one.
func (b *Batch) planAddition(row *Row, op table.Op, cell *table.Cell) error {
	c := &b.table.Open[cell.Column]
	startsAgain := op == table.Set || !row.Exists()
	s := row.sketch(cell.Column)
	var err error
	switch {
	case startsAgain:
		s, err = b.plan.rules[cell.Column].openSketch(c, "")
	case s == nil:
		s, err = b.openStored(row, cell.Column)
	}
	if err != nil {
		return fmt.Errorf(`its state in %q %w: restore that, or start again with "$op": "set"`, b.table.Open[c.StateColumn].Name, err)
	}
	b.plan.additions = append(b.plan.additions, addition{column: cell.Column, sketch: s, value: &cell.Value})
	return nil
}

// openStored returns the sketch of a row that exists. A null state is an empty
// one only if the column is as a new row has it.
func (b *Batch) openStored(row *Row, column int) (sketch, error) {
	c := &b.table.Open[column]
	value := row.Values[column]
	state := row.Values[c.StateColumn]
	switch {
	case state.State == table.Present && state.S != "":
		return b.plan.rules[column].openSketch(c, state.S)
	case state.State != table.Null:
		return nil, errDamagedState
	case value.State == table.Absent:
		return nil, ErrNeedsDefault
	case value.State == table.Null || value == c.Initial || value == c.Rule.Empty:
		return b.plan.rules[column].openSketch(c, "")
	default:
		return nil, errNoState
	}
}

// commitAdditions carries out the planned additions.
func (b *Batch) commitAdditions(row *Row) {
	held := b.documentsOf(row)
	if held.sketches == nil {
		b.bytes -= held.footprint()
		held.sketches = make([]sketch, len(b.table.Columns))
		b.bytes += held.footprint()
	}
	written := b.writtenOf(row)
	for _, a := range b.plan.additions {
		b.dropSketch(row, a.column)
		a.sketch.add(*a.value)
		held.sketches[a.column] = a.sketch
		b.bytes += a.sketch.footprint()
		written[a.column] = true
		written[b.table.Open[a.column].StateColumn] = true
	}
}

// dropSketch forgets a column's sketch, if it has one. row.documents must not be nil.
func (b *Batch) dropSketch(row *Row, column int) {
	sketches := row.documents.sketches
	if column < len(sketches) && sketches[column] != nil {
		b.bytes -= sketches[column].footprint()
		sketches[column] = nil
	}
}

// closeSketches puts each open sketch's result and state in the row. row.documents must not be nil.
func (b *Batch) closeSketches(row *Row) {
	for column, open := range row.documents.sketches {
		if open != nil {
			b.put(row, column, new(open.result()))
			b.put(row, b.table.Open[column].StateColumn, new(table.S(string(open.encode()))))
		}
	}
}
