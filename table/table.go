package table

import "sync"

// None is the index of a column that a table does not have.
const None = -1

// A Table is a definition bound to the database's table. It never changes, so it is safe for concurrent use.
type Table struct {
	// Definition has every type and rule resolved.
	Definition
	Shape *Shape
	// Open are the columns that writes and reads reach, in the order of Definition.Columns, and then any state columns.
	Open []Column
	// KeyColumns indexes Open, in the order of the key.
	KeyColumns []int
	// VersionColumn indexes Open, or is None.
	VersionColumn int
	// Filter is the condition of the key's index, if that is partial. Other rows are never seen.
	Filter string
	// CountsEveryWrite is set if any column counts every write.
	CountsEveryWrite bool

	// rules are those that the table was bound with, kept for binding it again.
	rules RuleSet
	// byName indexes Open.
	byName map[string]int
	// names has a node for each column of the definition. Its number is one more than the column's index.
	names *pathTrie
	// hasColumnVersions is set if any column has a version of its own.
	hasColumnVersions bool
	// collatedColumns are those of KeyColumns that have FoldCollated.
	collatedColumns []int
	// conditions are those of Where.
	conditions []condition
	// mapped is set if reading a write takes more than matching its members to columns by name.
	mapped bool
	// router is that of the table's own stream.
	router *Router
	// decoders holds the Decoders that have been released.
	decoders sync.Pool
}

// A Column is a field that a definition opens.
type Column struct {
	Field
	// Rule is zero for a key column.
	Rule Rule
	// Limit is the definition's "limit", or 0.
	Limit int
	// Quantile is the definition's "quantile", for a rule that takes one.
	Quantile float64
	// StateColumn indexes the column that holds this one's state, if its rule keeps one.
	StateColumn int
	// Guard indexes the version column that can make a write to this one late, or is None.
	Guard int
	// Initial is what a new row holds, or absent if only the database can tell.
	Initial Value

	IsKey bool
	// IsVersion is set for the table's version, and for that of any column.
	IsVersion bool
	// IsState is set for a column that holds another's state.
	IsState bool
	// CountsEveryWrite is set if the rule counts writes, and the definition has no "from".
	CountsEveryWrite bool

	source source
	// epochUnit is the microseconds in one unit of a number that is taken as a time, or 0 if none is.
	epochUnit int64
}

// NeedsStored reports whether merging a write depends on the stored value.
func (c *Column) NeedsStored() bool { return c.Rule.NeedsStored }

// Lookup returns the open column of exactly that name, or nil.
func (t *Table) Lookup(name string) *Column {
	if i, ok := t.byName[name]; ok {
		return &t.Open[i]
	}
	return nil
}

// WithInitial fills in the columns that a new row leaves out, where their defaults are known.
// It changes the row, and returns it.
func (t *Table) WithInitial(row Row) Row {
	for i := range row {
		if row[i].State == Absent {
			row[i] = t.Open[i].Initial
		}
	}
	return row
}

// Arrays returns the type of the items of each open column that is an array in the database, or nil.
func (t *Table) Arrays() map[string]Type {
	var arrays map[string]Type
	for i := range t.Open {
		c := &t.Open[i]
		if c.Element == nil {
			continue
		}
		if arrays == nil {
			arrays = map[string]Type{}
		}
		arrays[c.Name] = c.Element.Type
	}
	return arrays
}

// OrderMatters reports whether two writes can give another result when swapped.
func (t *Table) OrderMatters() bool {
	if len(t.Key) == 0 {
		return false
	}
	onlyMerges := len(t.Ops) == 1 && t.Ops[0] == Merge
	if !onlyMerges {
		return true
	}
	for i := range t.Declared() {
		c := &t.Open[i]
		commutes := c.Rule.Commutes != nil && c.Rule.Commutes(c)
		if !c.IsKey && !commutes {
			return true
		}
	}
	return false
}

// CountTwice lists the columns that a repeated write adds to again. Without a key, it adds a whole row.
func (t *Table) CountTwice() []string {
	names := []string{}
	for i := range t.Open {
		if t.Open[i].Rule.CountsTwice || len(t.Key) == 0 {
			names = append(names, t.Open[i].Name)
		}
	}
	return names
}
