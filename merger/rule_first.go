package merger

import "mergeq/table"

// firstRule keeps the oldest value that is not null. It takes a column of any type.
var firstRule = &rule{
	Rule: table.Rule{
		Name:        "first",
		NeedsStored: true,
	},
	fold: foldFirst,
	// Only whether there is a stored value matters, so it need not be readable.
	foldsForeign: true,
}

func foldFirst(_ *table.Column, stored, _ table.Value) (table.Value, bool, error) {
	return stored, false, nil
}
