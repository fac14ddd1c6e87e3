package table

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"mergeq/internal/plural"
)

// ErrSchemaChanged means that the database's table no longer fits its definition.
var ErrSchemaChanged = errors.New("the table was changed in the database")

// Rebind binds the table's definition to a later shape of the database's table.
// The error wraps ErrSchemaChanged.
func (t *Table) Rebind(shape *Shape) (*Table, error) {
	next, err := Bind(t.Definition, shape, t.rules)
	if err != nil {
		return nil, schemaChanged(err)
	}
	// Every insert would be rejected for a reason that is no write's fault.
	if name := t.NewlyRequired(shape); name != "" {
		return nil, fmt.Errorf("%w: new rows now need column %q: give it a default, or declare the table again",
			ErrSchemaChanged, name)
	}
	return next, nil
}

// schemaChanged keeps only the text of a DefinitionError, so that no caller takes it for a fault of the request.
func schemaChanged(cause error) error {
	return fmt.Errorf("%w: %s", ErrSchemaChanged, cause.Error())
}

// Earlier returns the table that reads writes as an earlier definition did, with t's settings.
// shape is the earlier target as it is now. Columns that it has lost are left out, so that only
// the writes that name them fail. The error wraps ErrSchemaChanged if no write could be read.
func (t *Table) Earlier(old Definition, shape *Shape) (*Table, error) {
	d := Definition{
		Name:           t.Name,
		Target:         old.Target,
		Key:            old.Key,
		Version:        old.Version,
		Ops:            old.Ops,
		Stream:         old.Stream,
		Where:          old.Where,
		UnknownFields:  old.UnknownFields,
		StreamSettings: t.StreamSettings,
	}
	d.ID = old.ID
	d.OnInvalid = old.OnInvalid
	// The writes are queued already, and one partition is valid with or without a key.
	d.Partitions = min(d.Partitions, 1)
	for _, column := range old.Columns {
		f := shape.Field(column.Name)
		rule, _ := t.rules.find(column.Merge)
		lostState := rule.KeepsState && shape.Field(column.Name+stateSuffix) == nil
		if f == nil || lostState {
			continue
		}
		if !slices.Contains(f.Holds, column.Type) {
			column.Type = f.Type
		}
		d.Columns = append(d.Columns, column)
	}
	earlier, err := Bind(d, shape, t.rules)
	if err != nil {
		return nil, schemaChanged(err)
	}
	return earlier, nil
}

// Bare returns the table without the database's defaults and cascades.
// Folding writes onto it shows what the writes alone say.
func (t *Table) Bare() (*Table, error) {
	shape := t.Shape.Clone()
	shape.SelfCascading = false
	for i := range shape.Fields {
		f := &shape.Fields[i]
		f.Default = ""
		f.Generated = f.isComputed()
		f.Identity = false
		if c := t.Lookup(f.Name); c != nil && c.Unsigned && c.Rule.Adds {
			*f = f.signed() // Without the stored number, the total may be negative.
		}
	}
	return Bind(t.Definition, shape, t.rules)
}

// NewlyRequired returns a column that a later shape needs in the table's inserts, and that
// its writes cannot give, or "". A column that was required before does not count.
func (t *Table) NewlyRequired(shape *Shape) string {
	for _, name := range t.unfillable(shape) {
		if before := t.Shape.Field(name); before == nil || !before.required() {
			return name
		}
	}
	return ""
}

// unfillable lists the columns that a shape needs in the table's inserts, and that its writes cannot give.
func (t *Table) unfillable(shape *Shape) []string {
	canInsert := slices.ContainsFunc(t.Ops, func(op Op) bool { return op != Update && op != Delete })
	if !canInsert {
		return nil
	}
	var names []string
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
	const format = `new rows need %q, which no write can fill, so a write to a missing row is a reject unless a trigger ` +
		`fills them: list them in "columns", give them defaults in the database, or set "ops" to ["update"]`
	return []string{fmt.Sprintf(format, names)}
}

// CheckSuccessor returns a DefinitionError if next cannot replace the definition.
func (d *Definition) CheckSuccessor(next *Definition) error {
	const cure = "declare a new table on the same target instead"
	switch {
	case next.Key != nil && !slices.Equal(d.Key, next.Key):
		return Unfit("the key is %q and never changes: %s", d.Key, cure)
	case d.Partitions != next.Partitions:
		return Unfit("the table has %s, which never changes: %s", plural.Count(d.Partitions, "partition"), cure)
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
	if t.Stream != next.Stream || !maps.Equal(t.Where, next.Where) || !slices.Equal(t.ID, next.ID) {
		return false
	}
	if !t.allowsAdditions(next) {
		return false
	}
	opRemoved := func(op Op) bool { return !slices.Contains(next.Ops, op) }
	columnChanged := func(c ColumnDefinition) bool {
		return !slices.ContainsFunc(next.Columns, func(n ColumnDefinition) bool { return reflect.DeepEqual(c, n) })
	}
	return !slices.ContainsFunc(t.Ops, opRemoved) && !slices.ContainsFunc(t.Columns, columnChanged)
}

// allowsAdditions reports whether the columns and operations that next adds to t's leave the queued writes alone.
// They do if no such write can hold anything that t does not read, and no new column finds a value without its own field.
func (t *Table) allowsAdditions(next *Table) bool {
	if t.ignoresUnknown() || t.OnInvalid == Reject {
		return t.ignoresUnknown() == next.ignoresUnknown() && len(t.Columns) == len(next.Columns) && len(t.Ops) == len(next.Ops)
	}
	for _, c := range next.Columns {
		isNew := t.Lookup(c.Name) == nil
		if isNew && (t.mapped || c.isMapped()) {
			return false
		}
	}
	return true
}
