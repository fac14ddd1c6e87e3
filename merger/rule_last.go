package merger

import "mergeq/table"

// lastRule keeps the newest value, even if that is null. It takes a column of any type.
var lastRule = &rule{
	Rule: table.Rule{
		Name:           "last",
		StoresNull:     true,
		YieldsWhenLate: true,
	},
}
