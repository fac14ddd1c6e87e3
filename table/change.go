package table

import (
	"errors"
	"fmt"
	"slices"
)

// ErrSchemaChanged means that the database's table no longer fits its definition.
var ErrSchemaChanged = errors.New("the table was changed in the database")

// Rebind binds the table to a later shape of the database's table.
func (t *Table) Rebind(shape *Shape) (*Table, error) {
	next, err := Bind(t.Definition, shape, t.rules)
	if err != nil {
		return nil, fmt.Errorf("%w: %s", ErrSchemaChanged, err.Error())
	}
	// Every insert would be rejected for a reason that is no write's fault.
	if name := t.NewlyRequired(shape); name != "" {
		return nil, fmt.Errorf("%w: new rows now need column %q: give it a default, or declare the table again", ErrSchemaChanged, name)
	}
	return next, nil
}

// NewlyRequired returns a column that a later shape needs in the table's inserts, and that
// its writes cannot give, or "".
func (t *Table) NewlyRequired(shape *Shape) string {
	for _, name := range t.unfillable(shape) {
		if was := t.Shape.Field(name); was == nil || !was.required() {
			return name
		}
	}
	return ""
}

// unfillable lists the columns that a shape needs in the table's inserts, and that its writes cannot give.
func (t *Table) unfillable(shape *Shape) (names []string) {
	if !slices.ContainsFunc(t.Ops, func(op Op) bool { return op != Update && op != Delete }) {
		return nil
	}
	for _, f := range shape.Fields {
		if f.required() && t.Lookup(f.Name) == nil {
			names = append(names, f.Name)
		}
	}
	return names
}

// Warnings says what will go wrong with a definition that is nevertheless allowed.
func (t *Table) Warnings() []string {
	names := t.unfillable(t.Shape)
	if len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf(`new rows need %q, which no write can fill, so a write to a missing row is a reject unless a trigger fills them: `+
		`list them in "columns", give them defaults in the database, or set "ops" to ["update"]`, names)}
}

// CheckSuccessor returns a DefinitionError if next cannot replace the definition.
func (d *Definition) CheckSuccessor(next *Definition) error {
	const cure = "declare a new table on the same target instead"
	switch {
	case next.Key != nil && !slices.Equal(d.Key, next.Key):
		return Unfit("the key is %q and never changes: %s", d.Key, cure)
	case d.Partitions != next.Partitions:
		return Unfit("the table has %d partitions, which never changes: %s", d.Partitions, cure)
	}
	return nil
}

// ReadsAlike reports whether every write queued under t means the same under next.
func (t *Table) ReadsAlike(next *Table) bool {
	if t.Shape.QuotedName != next.Shape.QuotedName || !slices.Equal(t.Key, next.Key) {
		return false
	}
	if t.Version != next.Version || t.DedupWindow != next.DedupWindow || t.Ops[0] != next.Ops[0] {
		return false
	}
	opRemoved := func(op Op) bool { return !slices.Contains(next.Ops, op) }
	columnChanged := func(c ColumnDefinition) bool { return !slices.Contains(next.Columns, c) }
	return !slices.ContainsFunc(t.Ops, opRemoved) && !slices.ContainsFunc(t.Columns, columnChanged)
}

// Bare returns the table without the database's defaults and cascades.
func (t *Table) Bare() (*Table, error) {
	shape := *t.Shape
	shape.SelfCascading, shape.Fields = false, slices.Clone(shape.Fields)
	for i := range shape.Fields {
		f := &shape.Fields[i]
		f.Default, f.Generated, f.Identity = "", f.Generated && !f.Identity, false
	}
	return Bind(t.Definition, &shape, t.rules)
}
