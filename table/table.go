// Package table says what a table is, and turns JSON into typed writes to it. It does no I/O.
//
// A Definition is what a user declares (definition.go, settings.go), and a Shape is what the database
// has (shape.go, spelling.go). Bind checks one against the other and returns a Table (bind.go), which
// never changes. When either side changes, the table is bound again (change.go). A Table knows of each
// column's merge rule only what is in rule.go: the rules are in package merger, which hands them in.
//
// A Decoder reads JSON objects into Writes (decoder.go, write.go). It parses each Value by its Field, and
// rounds it to what that column can hold, so a value that was decoded survives a trip through the database
// unchanged. parse.go and format.go dispatch on the type, to number.go, time.go, network.go, json.go and compact.go.
// Decoding does not copy: a Write points into the text that it came from, and must not outlive it.
// A key that only the database can compare is provisional after decoding, until its caller asks the database (collation.go).
//
// A Router binds a stream to its tables (stream.go, router.go). Its RoutedDecoder (routed.go) finds the paths of all
// the tables in one pass over a write (path.go, route.go), and a mapper for each table (mapper.go) applies its filter (where.go)
// and its columns' sources (source.go, bucket.go). A table that needs none of this is not mapped, and is read
// by its Decoder alone. The two decoders share how they find writes (sequence.go) and check them (builder.go).
//
// A JSON library checks the syntax of each write once: at intake, or in the update if another producer queued it.
// After that only the ends of values are looked for (skip.go).
//
// These things are stored, so no release may change them: the canonical key and its partition (key.go), the canonical id (routed.go),
// the revision of a definition (revision.go), and the JSON of a Definition and of a Shape.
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
	// CountsEveryWrite is set if any column does.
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
