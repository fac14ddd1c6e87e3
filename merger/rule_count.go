package merger

import (
	"fmt"

	"mergeq/table"
)

// countRule keeps the number of writes to a row. With "from", it counts those that have a value there.
var countRule = &rule{
	Rule: table.Rule{
		Name:          "count",
		NeedsStored:   true,
		CountsTwice:   true,
		CountsWrites:  true,
		TakesAnyValue: true,
		Empty:         table.N(0),
		Accepts:       func(f *table.Field) bool { return f.Type == table.Int },
		Read:          readCounted,
		Commutes:      sumCommutes,
	},
	fold: foldSum,
}

// readCounted makes any value at "from" a 1. Without "from", the field with the column's
// name matters only to a set, and must not make an event that happens to have it invalid.
func readCounted(c *table.Column, raw string) (table.Value, error) {
	if !c.CountsEveryWrite {
		return table.N(1), nil
	}
	if count, err := c.Parse(table.Unquote(raw)); err == nil {
		return count, nil
	}
	return table.NullValue, nil
}

// planCounts plans to add one to each column that counts every write, unless the write is a set that gives it a number.
func (b *Batch) planCounts(row *Row, w *table.Write) error {
	for i := range b.plan.counts {
		one := &b.plan.counts[i]
		c := &b.table.Open[one.Column]
		if w.Op == table.Set && w.Value(one.Column).State == table.Present {
			b.plan.results[one.Column] = w.Value(one.Column)
			b.plan.set(one.Column, &b.plan.results[one.Column])
			continue
		}
		if err := b.planMerge(row, c, one); err != nil {
			return fmt.Errorf("column %q: %w", c.Name, err)
		}
	}
	return nil
}
