package table

import (
	"cmp"
	"slices"
	"sync"
)

// None is the index of a column that a table does not have.
const None = -1

// A Table is a definition bound to the database's table. It never changes.
type Table struct {
	// Definition has every type and rule resolved.
	Definition
	Shape *Shape
	// Open are the columns that writes and reads reach, in the order of Definition.Columns.
	Open []Column
	// KeyColumns and VersionColumn index Open.
	KeyColumns    []int
	VersionColumn int
	// Filter is the condition of the key's index, if that is partial. Other rows are never seen.
	Filter string

	byName   map[string]int
	guarded  bool
	decoders sync.Pool
}

// A Column is a field that a definition opens.
type Column struct {
	Field
	// Rule is empty for a key column.
	Rule  Rule
	Limit int
	// Guard indexes the version column that can make a write to this one late.
	Guard int
	// Initial is what a new row holds, or absent if only the database can tell.
	Initial Value

	IsKey, IsVersion bool
	quotedName       string
	// epoch is the microseconds in one unit of a number taken as a time.
	epoch int64
}

// NeedsStored reports whether merging a write depends on the stored value.
func (c *Column) NeedsStored() bool { return !c.IsKey && c.Rule != Last && c.Rule != Coalesce }

// WithInitial fills in the columns that a new row leaves out, where their defaults are known.
func (t *Table) WithInitial(row Row) Row {
	for i := range row {
		if row[i].State == Absent {
			row[i] = t.Open[i].Initial
		}
	}
	return row
}

// Bind resolves a normalized definition against the database's table.
// It returns a DefinitionError if the two cannot work together.
func Bind(d Definition, shape *Shape) (*Table, error) {
	t := &Table{Definition: d, Shape: shape, byName: map[string]int{}}
	t.listColumns()
	if err := within("the number of columns", int64(len(t.Columns)), 0, MaxColumns); err != nil {
		return nil, err
	}
	for i := range t.Columns {
		column, err := t.open(&t.Columns[i])
		if err != nil {
			return nil, err
		}
		t.Open, t.byName[column.Name] = append(t.Open, column), i
	}
	if err := cmp.Or(t.bindKey(), t.bindVersions(), t.bindOps()); err != nil {
		return nil, err
	}
	return t, nil
}

// listColumns adds the columns that the definition opens without listing them.
func (t *Table) listColumns() {
	if t.Key == nil {
		t.Key = append([]string{}, t.Shape.PrimaryKey...)
	}
	var key []ColumnDefinition
	for _, name := range t.Key {
		if t.column(name) == None {
			key = append(key, ColumnDefinition{Name: name})
		}
	}
	t.Columns = slices.Concat(key, t.Columns)
	for _, f := range t.Shape.Fields {
		if t.AllColumns && t.column(f.Name) == None && f.Name != opField {
			t.Columns = append(t.Columns, ColumnDefinition{Name: f.Name})
		}
	}
	t.AllColumns = false
}

func (t *Table) open(d *ColumnDefinition) (Column, error) {
	f := t.Shape.Field(d.Name)
	if f == nil {
		return Column{}, Unfit("%s has no column %q: add it in the database, or leave it out of the definition", t.Shape.QuotedName, d.Name)
	}
	if slices.Contains(f.Holds, d.Type) {
		f = new(*f)
		f.Type, f.Opaque = d.Type, false
	}
	// An int that was widened to a decimal still takes every queued write.
	if d.Type != "" && d.Type != f.Type && (d.Type != Int || f.Type != Decimal) {
		return Column{}, Unfit("column %q is %s in the database, not %s: leave its type out to take the database's", d.Name, f.Type, d.Type)
	}
	d.Type = f.Type
	c := Column{Field: *f, Limit: d.Limit, Guard: None, Initial: f.initial(), IsKey: slices.Contains(t.Key, d.Name)}
	if !c.IsKey {
		c.Network = "" // The database reads these, and knows more spellings.
	}
	c.quotedName = string(AppendString(nil, d.Name))
	c.IsVersion = d.Name == t.Version || slices.ContainsFunc(t.Columns, func(o ColumnDefinition) bool { return o.Version == d.Name })
	switch {
	case c.IsKey:
	case c.IsVersion:
		d.Merge = cmp.Or(d.Merge, Max)
	default:
		d.Merge = cmp.Or(d.Merge, Last)
	}
	c.Rule, c.epoch = d.Merge, map[string]int64{"s": 1e6, "ms": 1e3}[d.Epoch]
	if reason := c.objection(d, len(t.Key) > 0); reason != "" {
		return Column{}, Unfit("column %q %s", d.Name, reason)
	}
	return c, nil
}

func (t *Table) bindKey() error {
	for _, name := range t.Key {
		t.KeyColumns = append(t.KeyColumns, t.byName[name])
	}
	switch {
	case len(t.Open) == 0:
		return Unfit(`no column is open: list some in "columns", or set "all_columns"`)
	case len(t.Key) == 0 && t.Partitions > 1:
		return Unfit("a table without a key has one partition")
	case len(t.Key) > 0 && t.Shape.Routed:
		return Unfit(`a trigger or rule of %s may send new rows to the tables that inherit from it, where its key is not unique: `+
			`make one of those the target, use PARTITION BY, or set "key" to []`, t.Shape.QuotedName)
	case len(t.Key) > 0 && !slices.ContainsFunc(t.Shape.Unique, t.isKey):
		return t.bindPartialIndex()
	}
	return nil
}

func (t *Table) bindVersions() error {
	t.VersionColumn = t.column(t.Version)
	if t.Version != "" && t.VersionColumn == None {
		return Unfit("the version %q must be one of the columns", t.Version)
	}
	for i, d := range t.Columns {
		c := &t.Open[i]
		switch {
		case d.Version != "":
			c.Guard, t.guarded = t.column(d.Version), true
			if c.Guard == None {
				return Unfit("the version %q of column %q must be one of the columns", d.Version, d.Name)
			}
		case c.Rule.YieldsWhenLate():
			c.Guard = t.VersionColumn
		}
	}
	return nil
}

// AllowedOps returns the operations that a table with a key, or without one, can have.
func AllowedOps(keyed bool) []Op {
	if keyed {
		return ops
	}
	return []Op{Merge, Insert, Set}
}

func (t *Table) bindOps() error {
	allowed := AllowedOps(len(t.Key) > 0)
	if len(t.Ops) == 0 {
		t.Ops = allowed
	}
	for _, op := range t.Ops {
		if !slices.Contains(allowed, op) {
			return Unfit("a table without a key only appends, so it cannot allow %q", op)
		}
	}
	return nil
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

// Lookup returns the open column of exactly that name, or nil.
func (t *Table) Lookup(name string) *Column {
	if i, ok := t.byName[name]; ok {
		return &t.Open[i]
	}
	return nil
}
