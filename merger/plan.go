package merger

import (
	"fmt"

	"mergeq/table"
)

// A plan is every change that a write will make. None is made until all are known,
// so that a rejected write changes no column.
type plan struct {
	steps []step
	edits []edit
	// rules holds each column's rule, or nil for a key column.
	rules []*rule
	// results holds, for each column, the result of its fold, for a step to point to.
	results []table.Value
}

func newPlan(t *table.Table) plan {
	p := plan{rules: make([]*rule, len(t.Open)), results: make([]table.Value, len(t.Open))}
	for i := range t.Open {
		p.rules[i] = ruleNamed(t.Open[i].Rule.Name)
	}
	return p
}

// A step gives a column a value.
type step struct {
	column int
	value  *table.Value
}

func (p *plan) set(column int, value *table.Value) { p.steps = append(p.steps, step{column, value}) }

// dropEdits frees what the edits hold, which can be as large as the write.
func (p *plan) dropEdits() {
	if len(p.edits) > 0 {
		clear(p.edits)
		p.edits = p.edits[:0]
	}
}

func (b *Batch) planWrite(row *Row, w *table.Write) error {
	b.plan.steps = b.plan.steps[:0]
	for i := range w.Cells {
		cell := &w.Cells[i]
		switch c := &b.table.Open[cell.Column]; {
		case c.IsKey && row.Exists(), c.Guard != table.None && isLate(b.table, row, w, c.Guard):
		case c.IsKey, c.Rule.StoresNull, w.Op == table.Set && !keepsHighest(row, c, cell.Column):
			b.plan.set(cell.Column, &cell.Value)
		case cell.State == table.Present:
			if err := b.planRule(row, c, cell); err != nil {
				return fmt.Errorf("column %q: %w", c.Name, err)
			}
		}
	}
	if b.canOutgrow {
		return b.checkRowSize(row)
	}
	return nil
}

// keepsHighest reports whether even a set must not lower the column. It can replace a version that is unreadable.
func keepsHighest(row *Row, c *table.Column, column int) bool {
	return c.IsVersion && row.Values[column].State != table.Foreign
}

// planRule plans to merge a present value by its column's rule.
func (b *Batch) planRule(row *Row, c *table.Column, cell *table.Cell) error {
	if !c.Rule.NeedsStored {
		b.plan.set(cell.Column, &cell.Value)
		return nil
	}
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
	case stored.State == table.Null:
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
	for i := range b.plan.edits {
		e := &b.plan.edits[i]
		e.make()
		b.holdDocument(row, e.column, e.document)
	}
	b.plan.dropEdits()
}
