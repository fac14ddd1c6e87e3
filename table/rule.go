package table

import (
	"slices"
	"strconv"
	"strings"
)

// A RuleName is what a column's definition says under "merge".
type RuleName string

// A Rule is what binding a table and decoding its writes must know of a merge rule. The rules
// themselves are in package merger, which adds the fold to each. The zero Rule is that of a key column.
type Rule struct {
	Name RuleName

	// NeedsStored is set if the result depends on the stored value, which must then be loaded.
	// A rule without it replaces the stored value with the written one.
	NeedsStored bool
	// StoresNull is set if a written null replaces the stored value, which only a rule
	// without NeedsStored can do. Other rules ignore a null.
	StoresNull bool
	// YieldsWhenLate is set if a write with an old version leaves the column alone.
	YieldsWhenLate bool
	// CountsTwice is set if applying a write a second time changes the column again.
	CountsTwice bool
	// Adds is set if a written number is added to the stored one, so that it may be negative in an unsigned column.
	Adds bool
	// TakesLimit is set if the column's definition may have a "limit".
	TakesLimit bool
	// TakesQuantile is set if the column's definition must have a "quantile".
	TakesQuantile bool
	// TakesAnyValue is set if what is written need not have the column's type, which is only that of the result.
	TakesAnyValue bool
	// CountsWrites is set if a column without "from" takes every write, and not only those that give it a value.
	CountsWrites bool
	// KeepsState is set if the rule needs a state column beside its own. See state.go.
	KeepsState bool
	// Empty is the result of no values, for a rule that summarizes values and does not keep one of them.
	// A new row starts with it, unless the column has a default. It is absent for other rules.
	Empty Value

	// Accepts reports whether a column of the field's type can merge by the rule. Nil accepts all.
	Accepts func(f *Field) bool
	// Read, if set, turns a written value into what the rule folds, in place of the column's type.
	// It is given well-formed JSON other than null.
	Read func(c *Column, raw string) (Value, error)
	// CheckJSON says what is wrong with a compact JSON value that the rule cannot merge, in
	// the form "is not an array". It is asked only about JSON columns. Nil allows any value.
	CheckJSON func(value string) error
	// Commutes reports whether writes to the column give one result in any order. That includes a
	// row's first write, which replaces the column's default while later ones merge into it. Nil means no.
	Commutes func(c *Column) bool
}

// A RuleSet is the rules that a definition can choose from.
type RuleSet struct {
	// All is in the order in which error messages list the rules.
	All []Rule
	// Default is the rule of a column that names none, and the only one for a column with nothing to merge into.
	Default RuleName
	// ForVersions is the rule that every version column has.
	ForVersions RuleName
}

// NoRules binds a table whose rows are only stored and read, never merged. Its columns have the zero Rule,
// which is listed so that Bind finds it under the empty name of the default.
var NoRules = RuleSet{All: []Rule{{}}}

// find returns the rule with a name, or the zero Rule and false.
func (s RuleSet) find(name RuleName) (Rule, bool) {
	i := slices.IndexFunc(s.All, func(r Rule) bool { return r.Name == name })
	if i < 0 {
		return Rule{}, false
	}
	return s.All[i], true
}

// Names returns the names of all the rules.
func (s RuleSet) Names() []RuleName {
	names := make([]RuleName, len(s.All))
	for i, rule := range s.All {
		names[i] = rule.Name
	}
	return names
}

// listNames names the rules that have a property, for an error message: "a", "b" and "c".
func (s RuleSet) listNames(has func(Rule) bool) string {
	var names []string
	for _, rule := range s.All {
		if has(rule) {
			names = append(names, strconv.Quote(string(rule.Name)))
		}
	}
	if len(names) <= 1 {
		return strings.Join(names, "")
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " and " + names[last]
}
