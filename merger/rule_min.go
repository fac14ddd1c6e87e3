package merger

import "mergeq/table"

// minRule keeps the lowest value. It takes numbers, times, dates, booleans and text.
var minRule = &rule{
	Rule: table.Rule{
		Name:        "min",
		NeedsStored: true,
		Accepts:     (*table.Field).IsOrdered,
		// A default would be compared with every write but the row's first, which replaces it.
		Commutes: func(c *table.Column) bool { return c.Initial == table.NullValue },
	},
	fold: foldMin,
}

func foldMin(c *table.Column, stored, written table.Value) (table.Value, bool, error) {
	if c.Compare(written, stored) < 0 {
		return written, true, nil
	}
	return stored, false, nil
}
