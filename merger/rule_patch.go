package merger

import "mergeq/table"

// patchRule applies each write to a JSON column as a merge patch (RFC 7396). Any JSON value is one.
// Its document, in object.go, does the merging.
var patchRule = &rule{
	Rule: table.Rule{
		Name:           "patch",
		NeedsStored:    true,
		YieldsWhenLate: true,
		Accepts:        (*table.Field).IsFreeJSON,
	},
	newDocument: func(_ *table.Column, stored string) document { return newObject(stored) },
}
