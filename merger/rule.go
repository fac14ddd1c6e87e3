package merger

import "mergeq/table"

// rules lists every merge rule, in the order in which error messages and the API's description do.
//
// To add a rule, write a file like rule_max.go and list it here. A test then asks for it
// in httpapi/openapi.yaml and docs/reference/merging.md, and for a case in testdata.
var rules = []*rule{
	lastRule,
	coalesceRule,
	firstRule,
	sumRule,
	minRule,
	maxRule,
	appendRule,
	unionRule,
	patchRule,
	countRule,
	avgRule,
	distinctRule,
	quantileRule,
}

// A rule is all that mergeq knows of one way to merge a write into a column.
//
// planWrite handles what the rules share: null, late writes, "set", and a column with no value yet. So a rule
// that only replaces the stored value, such as last, has no function at all. Any other merges in one of three ways:
//
//   - fold computes the column's new value from the stored and the written one, as max does.
//   - newDocument opens a stored JSON value, which the batch's writes then edit, as append does.
//   - openSketch opens a state column, from which the column's value is computed, as avg does.
//
// A rule that takes both JSON columns and others, as sum does, has both fold and newDocument.
type rule struct {
	// Rule has the name, the properties, and the types and operands that the rule takes.
	table.Rule

	// fold merges a written value into the stored one. Both are present. It changes neither, and
	// reports false if the stored value stays. An error rejects the write. It runs for every cell,
	// so it should not allocate.
	fold func(c *table.Column, stored, written table.Value) (result table.Value, changed bool, err error)
	// foldsForeign is set if fold also takes a stored value that does not fit the column's type.
	// Otherwise such a value rejects the write.
	foldsForeign bool

	// newDocument, if set, takes the place of fold in a JSON column. It returns the document that writes
	// are merged into, given the stored value as compact JSON that is null or passes CheckJSON.
	newDocument func(c *table.Column, stored string) document

	// openSketch takes the place of fold in a rule that keeps a state. It returns the sketch that a stored
	// state holds, or a new one for "". Its error completes a sentence about the state.
	openSketch func(c *table.Column, state string) (sketch, error)
}

// alwaysCommutes is the Commutes of a rule whose result never depends on the order of writes.
func alwaysCommutes(*table.Column) bool { return true }

// Rules is what package table needs of the rules. It must not be changed.
var Rules = newRuleSet()

func newRuleSet() table.RuleSet {
	set := table.RuleSet{Default: lastRule.Name, ForVersions: maxRule.Name}
	for _, r := range rules {
		set.All = append(set.All, r.Rule)
	}
	return set
}

// Bind resolves a normalized definition against the database's table, with the merge rules.
// It returns a table.DefinitionError if the two cannot work together.
func Bind(d table.Definition, shape *table.Shape) (*table.Table, error) {
	return table.Bind(d, shape, Rules)
}

// ruleNamed returns the rule with a name, or nil, as for the empty name of a key column's rule.
func ruleNamed(name table.RuleName) *rule {
	for _, r := range rules {
		if r.Name == name {
			return r
		}
	}
	return nil
}
