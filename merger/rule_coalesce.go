package merger

import "mergeq/table"

// coalesceRule keeps the newest value that is not null. It takes a column of any type.
var coalesceRule = &rule{
	Rule: table.Rule{
		Name:           "coalesce",
		YieldsWhenLate: true,
	},
}
