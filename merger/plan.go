package merger

import (
	"fmt"

	"mergeq/table"
)

// A plan is every change that a write will make. None is made until all are known, so that
// a rejected write changes no column. A batch has one plan, whose memory each write reuses.
type plan struct {
	// ignored is set if the write does nothing at all.
	ignored bool
	steps   []step
	// edits are the changes to documents. Each has a step too, which sets its column to superseded.
	edits []edit
	// additions are the changes to sketches.
	additions []addition
	// counts holds a 1 for each column that counts every write.
	counts []table.Cell
	// rules holds each column's rule, or nil for a key column.
	rules []*rule
	// results holds, for each column, the result of its fold, for a step to point to.
	results []table.Value
}

func newPlan(t *table.Table) plan {
	p := plan{rules: make([]*rule, len(t.Open)), results: make([]table.Value, len(t.Open))}
	for i := range t.Open {
		p.rules[i] = ruleNamed(t.Open[i].Rule.Name)
		if t.Open[i].CountsEveryWrite {
			p.counts = append(p.counts, table.Cell{Column: i, Value: table.N(1)})
		}
	}
	return p
}

// A step gives a column a value.
type step struct {
	column int
	// value points into the write, into results, or at superseded. commit copies it.
	value *table.Value
}

func (p *plan) set(column int, value *table.Value) {
	p.steps = append(p.steps, step{column: column, value: value})
}

// dropEdits frees what the edits and the additions hold, which can be as large as the write.
func (p *plan) dropEdits() {
	if len(p.edits) > 0 {
		clear(p.edits)
		p.edits = p.edits[:0]
	}
	if len(p.additions) > 0 {
		clear(p.additions)
		p.additions = p.additions[:0]
	}
}

// planWrite fills b.plan with what a write does to a row, or returns why it cannot be applied.
func (b *Batch) planWrite(row *Row, w *table.Write) error {
	b.plan.steps = b.plan.steps[:0]
	for i := range w.Cells {
		cell := &w.Cells[i]
		c := &b.table.Open[cell.Column]
		switch {
		case c.IsKey:
			// A row that exists keeps its key as it was first written, which may differ in case.
			if !row.Exists() {
				b.plan.set(cell.Column, &cell.Value)
			}
		case c.Guard != table.None && b.isLate(row, w, c.Guard):
			// The column keeps its newer value.
		case isSummary(c):
			if err := b.planSummary(row, w.Op, cell); err != nil {
				return fmt.Errorf("column %q: %w", c.Name, err)
			}
		case w.Op == table.Set && !keepsHighest(row, c, cell.Column):
			b.plan.set(cell.Column, &cell.Value)
		case cell.State != table.Present && !c.Rule.StoresNull:
			// The rule ignores a null.
		case !c.Rule.NeedsStored:
			b.plan.set(cell.Column, &cell.Value)
		default:
			if err := b.planMerge(row, c, cell); err != nil {
				return fmt.Errorf("column %q: %w", c.Name, err)
			}
		}
	}
	if len(b.plan.counts) > 0 {
		if err := b.planCounts(row, w); err != nil {
			return err
		}
	}
	if b.canOutgrow {
		return b.checkRowSize(row)
	}
	return nil
}

// keepsHighest reports whether even a set must not lower the column, because it is a version.
// A set can still replace a version that is unreadable, since nothing else could repair it.
func keepsHighest(row *Row, c *table.Column, column int) bool {
	return c.IsVersion && row.Values[column].State != table.Foreign
}

// isSummary reports whether a column summarizes values and does not keep one of them, as a count or a mean does.
func isSummary(c *table.Column) bool { return c.Rule.Empty.State != table.Absent }

// planSummary plans what a cell does to a column that isSummary.
// A set starts such a column again: from the cell's value, or for a null from none.
func (b *Batch) planSummary(row *Row, op table.Op, cell *table.Cell) error {
	c := &b.table.Open[cell.Column]
	switch {
	case c.CountsEveryWrite:
		// It is left to planCounts, since most writes have no cell for it.
	case cell.State != table.Present && op == table.Set:
		b.plan.set(cell.Column, &c.Rule.Empty)
		if c.Rule.KeepsState {
			b.plan.set(c.StateColumn, &table.NullValue)
		}
	case cell.State != table.Present:
		// The rule ignores a null.
	case c.Rule.KeepsState:
		return b.planAddition(row, op, cell)
	case op == table.Set:
		b.plan.set(cell.Column, &cell.Value)
	default:
		return b.planMerge(row, c, cell)
	}
	return nil
}

// planMerge plans to merge a written value into the stored one, by the column's rule.
func (b *Batch) planMerge(row *Row, c *table.Column, cell *table.Cell) error {
	stored := table.NullValue
	if row.Exists() {
		stored = row.Values[cell.Column]
	}
	rule := b.plan.rules[cell.Column]
	switch {
	case stored.State == table.Absent:
		return ErrNeedsDefault
	case stored.State == table.Foreign && !rule.foldsForeign:
		return unmergeable(c, stored.S)
	case rule.newDocument != nil && c.Type == table.JSON:
		return b.planEdit(row, c, cell, stored)
	case stored.State == table.Null && c.Unsigned && c.Rule.Adds:
		// The written number may be negative, which adding it to zero finds out.
		stored = c.Stored("0")
	case stored.State == table.Null:
		// The column starts from the written value.
		b.plan.set(cell.Column, &cell.Value)
		return nil
	}

	result, changed, err := rule.fold(c, stored, cell.Value)
	if err != nil {
		return err
	}
	if changed {
		b.plan.results[cell.Column] = result
		b.plan.set(cell.Column, &b.plan.results[cell.Column])
	}
	return nil
}

// unmergeable is the error for a stored value that the column's rule cannot read.
func unmergeable(c *table.Column, stored string) error {
	return fmt.Errorf(`the stored value %.60q cannot merge by %q: replace it with "$op": "set"`, stored, c.Rule.Name)
}

// commit carries out b.plan. A new row first gets the defaults that are known.
func (b *Batch) commit(row *Row) {
	if !row.Exists() {
		row.markCreated()
		for i := range row.Values {
			b.put(row, i, &b.table.Open[i].Initial)
		}
	}
	written := b.writtenOf(row)
	for _, s := range b.plan.steps {
		b.put(row, s.column, s.value)
		written[s.column] = true
		if row.documents != nil {
			b.dropDocument(row, s.column)
		}
	}
	// The steps have dropped these documents, so holding them again counts them at their new size.
	for i := range b.plan.edits {
		e := &b.plan.edits[i]
		e.apply()
		b.holdDocument(row, e.column, e.document)
	}
	if len(b.plan.additions) > 0 {
		b.commitAdditions(row)
	}
	b.plan.dropEdits()
}
