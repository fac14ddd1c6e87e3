package admin

import (
	"slices"

	"mergeq/database"
	"mergeq/service/fault"
	"mergeq/table"
)

const refusal = "a token that is limited to some tables cannot "

// checkNoWider returns an error if a definition opens more of an existing table than the
// table's last one did, which may be withdrawn. Its errors name no column that is closed.
func checkNoWider(old *database.Declaration, d *table.Definition, shape *table.Shape) error {
	if old.Shape == nil || old.Shape.QuotedName != shape.QuotedName {
		return fault.New(fault.Forbidden, refusal+"open a table that the database has already: have another token declare it")
	}
	for _, name := range openedColumns(d, shape) {
		wasOpen := slices.ContainsFunc(old.Definition.Columns, func(c table.ColumnDefinition) bool { return c.Name == name })
		isNew := old.Created && shape.Field(name) == nil
		if !wasOpen && !isNew {
			return fault.New(fault.Forbidden, refusal+"open more of the target's columns")
		}
	}
	ops := d.Ops
	if len(ops) == 0 {
		ops = table.AllowedOps(len(openedKey(d, shape)) > 0)
	}
	for _, op := range ops {
		// A merge can do all that an update or an insert can.
		implied := (op == table.Update || op == table.Insert) && slices.Contains(old.Definition.Ops, table.Merge)
		if !implied && !slices.Contains(old.Definition.Ops, op) {
			return fault.New(fault.Forbidden, refusal+`allow more operations: list "ops" from %q`, old.Definition.Ops)
		}
	}
	// Without a key, every operation inserts.
	if !slices.Equal(openedKey(d, shape), old.Definition.Key) {
		return fault.New(fault.Forbidden, refusal+"choose another key")
	}
	return nil
}

// checkSameRules returns an error if a resolved definition merges a column in another way than
// the last one did. That could overwrite a sum or a newer value, which only "set" may do.
func checkSameRules(old, next *table.Definition) error {
	if slices.Contains(old.Ops, table.Set) {
		return nil
	}
	changed := func(was table.ColumnDefinition) bool {
		return slices.ContainsFunc(next.Columns, func(c table.ColumnDefinition) bool {
			return c.Name == was.Name && (c.Merge != was.Merge || c.Version != was.Version || c.Limit != was.Limit)
		})
	}
	if next.Version != old.Version || slices.ContainsFunc(old.Columns, changed) {
		return fault.New(fault.Forbidden, refusal+`change a rule or a version, unless the table allows "set"`)
	}
	return nil
}

func openedKey(d *table.Definition, shape *table.Shape) []string {
	if d.Key == nil {
		return shape.PrimaryKey
	}
	return d.Key
}

func openedColumns(d *table.Definition, shape *table.Shape) []string {
	names := slices.Clone(openedKey(d, shape))
	for _, c := range d.Columns {
		names = append(names, c.Name)
	}
	if d.AllColumns {
		for _, f := range shape.Fields {
			names = append(names, f.Name)
		}
	}
	return names
}
