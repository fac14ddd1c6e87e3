package table

import "slices"

// A PartialIndex is a unique index that covers only the rows that meet a condition.
type PartialIndex struct {
	Columns []string `json:"columns"`
	// Condition is SQL that names the table's columns without the table.
	Condition string `json:"condition"`
	// Reads lists the columns in the condition.
	Reads []string `json:"reads,omitempty"`
}

// isKey reports whether the columns are those of the key, in any order.
func (t *Table) isKey(columns []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(columns)), slices.Sorted(slices.Values(t.Key)))
}

// bindPartialIndex sets the filter of a table whose key is unique only among some rows.
func (t *Table) bindPartialIndex() error {
	for _, index := range t.Shape.Partial {
		if !t.isKey(index.Columns) {
			continue
		}
		if t.Filter != "" && t.Filter != index.Condition {
			return Unfit("%s has several partial unique indexes on %q, so that key could match several rows: choose another key", t.Shape.QuotedName, t.Key)
		}
		if err := t.checkCondition(index); err != nil {
			return err
		}
		t.Filter = index.Condition
	}
	if t.Filter == "" {
		return Unfit("%s has no primary key or unique index on exactly %q, so that key could match several rows", t.Shape.QuotedName, t.Key)
	}
	return nil
}

// checkCondition refuses a definition whose writes could move a row out of the index. The next
// write to that key would belong to a new row, but merging would fold it into the old one.
func (t *Table) checkCondition(index PartialIndex) error {
	for _, name := range index.Reads {
		column := t.Lookup(name)
		field := t.Shape.Field(name)
		switch {
		case column != nil && column.IsKey:
		case field != nil && field.Generated && !field.Identity:
			return Unfit("the key %q is unique only where %s, and a write could change the generated column %q: choose another key",
				t.Key, index.Condition, name)
		case column != nil:
			return Unfit(`the key %q is unique only where %s, so writes cannot set column %q: list the other "columns" without it, or choose another key`,
				t.Key, index.Condition, name)
		}
	}
	return nil
}
