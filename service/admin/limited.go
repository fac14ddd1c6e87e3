package admin

import (
	"maps"
	"reflect"
	"slices"

	"mergeq/database"
	"mergeq/merger"
	"mergeq/service/fault"
	"mergeq/table"
)

// A token that is limited to some tables may declare those. The checks in this file keep it from
// using a definition to reach more of the database than an unlimited token has opened to it.

// forbidden returns the error for something that a limited token cannot do.
func forbidden(format string, args ...any) error {
	return fault.New(fault.Forbidden, "a token that is limited to some tables cannot "+format, args...)
}

// checkNoWider returns an error if a definition opens more of an existing target than the stored
// declaration did, which may be withdrawn. Its errors name no column that is closed.
func checkNoWider(stored *database.Declaration, definition *table.Definition, target *table.Shape) error {
	if !hasTarget(stored, target) {
		return forbidden("open a table that the database has already: have another token declare it")
	}
	// A state column is opened too, though no definition lists it.
	open := merger.Rules.WithStateColumns(&stored.Definition).Columns
	for _, name := range openedColumns(merger.Rules.WithStateColumns(definition), target) {
		wasOpen := slices.ContainsFunc(open, func(c table.ColumnDefinition) bool { return c.Name == name })
		isNew := stored.Created && target.Field(name) == nil
		if !wasOpen && !isNew {
			return forbidden("open more of the target's columns")
		}
	}

	key := openedKey(definition, target)
	ops := definition.Ops
	if len(ops) == 0 {
		ops = table.AllowedOps(len(key) > 0)
	}
	if definition.Stream != "" {
		ops = ops[:1] // A fed table has one operation, which is the first in the list.
	}
	for _, op := range ops {
		// A merge can do all that an update or an insert can.
		implied := (op == table.Update || op == table.Insert) && slices.Contains(stored.Definition.Ops, table.Merge)
		if !implied && !slices.Contains(stored.Definition.Ops, op) {
			return forbidden(`allow more operations: list "ops" from %q`, stored.Definition.Ops)
		}
	}
	// The key decides what an operation does. Without one, for example, every operation inserts.
	if !slices.Equal(key, stored.Definition.Key) {
		return forbidden("choose another key")
	}
	return nil
}

// checkSameRules returns an error if a resolved definition merges a column in another way than
// the stored one did. That could overwrite a sum or a newer value, which only "set" may do.
func checkSameRules(stored, resolved *table.Definition) error {
	if slices.Contains(stored.Ops, table.Set) {
		return nil
	}
	ruleChanged := func(was table.ColumnDefinition) bool {
		return slices.ContainsFunc(resolved.Columns, func(c table.ColumnDefinition) bool {
			sameRule := c.Merge == was.Merge && c.Limit == was.Limit && reflect.DeepEqual(c.Quantile, was.Quantile)
			return c.Name == was.Name && (!sameRule || c.Version != was.Version)
		})
	}
	if resolved.Version != stored.Version || slices.ContainsFunc(stored.Columns, ruleChanged) {
		return forbidden(`change a rule or a version, unless the table allows "set"`)
	}
	return nil
}

// checkSameMapping returns an error if a resolved definition lets other writes or other values in than the stored
// one did. A filter, a constant, a bound or a closed period holds against every operation, so "set" is no exception.
func checkSameMapping(stored, resolved *table.Definition) error {
	if !maps.EqualFunc(stored.Where, resolved.Where, func(a, b table.Literal) bool { return reflect.DeepEqual(a, b) }) {
		return forbidden(`change "where"`)
	}
	for _, was := range stored.Columns {
		changed := func(c table.ColumnDefinition) bool {
			return c.Name == was.Name && !reflect.DeepEqual(mappingOf(c), mappingOf(was))
		}
		if slices.ContainsFunc(resolved.Columns, changed) {
			return forbidden("change where column %q gets its value, or what values it takes", was.Name)
		}
	}
	return nil
}

// mappingOf returns the fields of a column that checkSameMapping guards.
func mappingOf(c table.ColumnDefinition) table.ColumnDefinition {
	return table.ColumnDefinition{
		From: c.From, Value: c.Value, Default: c.Default, Required: c.Required,
		Bucket: c.Bucket, TimeZone: c.TimeZone, CloseAfter: c.CloseAfter, AtLeast: c.AtLeast, AtMost: c.AtMost,
	}
}

// checkNoNewTopic returns an error if a stream would begin to read someone else's topic.
func checkNoNewTopic(stored *database.Declaration, definition *table.StreamDefinition) error {
	if definition.Topic != "" && (stored.Withdrawn || stored.Stream.Topic != definition.Topic) {
		return forbidden(`set "topic": have another token declare the stream`)
	}
	return nil
}

// openedKey returns the key that a definition would have once it is bound to a target.
func openedKey(definition *table.Definition, target *table.Shape) []string {
	if definition.Key == nil {
		return target.PrimaryKey
	}
	return definition.Key
}

// openedColumns returns the columns that a definition would let writes and reads reach. It may repeat some.
func openedColumns(definition *table.Definition, target *table.Shape) []string {
	names := slices.Clone(openedKey(definition, target))
	for _, column := range definition.Columns {
		names = append(names, column.Name)
	}
	if definition.AllColumns {
		for _, field := range target.Fields {
			names = append(names, field.Name)
		}
	}
	return names
}
