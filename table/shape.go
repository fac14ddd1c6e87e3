package table

import (
	"slices"
)

// A Shape is a table as the database has it.
type Shape struct {
	// QuotedName is the table's full name as the database quotes it. Equal names are the same table.
	QuotedName string `json:"sql"`
	// SchemaVersion changes whenever the fields may have.
	SchemaVersion string  `json:"stamp"`
	Fields        []Field `json:"fields"`
	// PrimaryKey is empty if the table has none.
	PrimaryKey []string `json:"primary_key,omitempty"`
	// Unique lists the sets of columns that identify a row, the primary key among them.
	Unique [][]string `json:"unique,omitempty"`
	// UniqueNames has the name of the index on each of Unique, for a database whose statements must name it.
	UniqueNames []string `json:"unique_names,omitempty"`
	// RowNumber is a column that numbers the rows, where the database has no row id of its own. It need not be among Fields.
	RowNumber string `json:"row_number,omitzero"`
	// Partial lists the unique indexes that cover only some rows.
	Partial []PartialIndex `json:"partial,omitempty"`
	// Inheritable is set when other tables can inherit from this one, and repeat its keys.
	Inheritable bool `json:"inheritable,omitzero"`
	// Routed is set when a trigger or a rule may send new rows to the tables that inherit from this one.
	Routed bool `json:"routed,omitzero"`
	// SelfCascading is set when deleting a row can delete or change other rows of the table.
	SelfCascading bool `json:"self_cascading,omitzero"`
	// WithoutRowID is set for a SQLite table that is stored by its primary key.
	WithoutRowID bool `json:"without_rowid,omitzero"`
	// Rewritten is set when row security or rules take part in the table's statements.
	Rewritten bool `json:"rewritten,omitzero"`
}

// Clone returns a shape whose fields can be changed without changing those of s.
func (s *Shape) Clone() *Shape {
	clone := *s
	clone.Fields = slices.Clone(s.Fields)
	return &clone
}

// Field returns the field of exactly that name, or nil.
func (s *Shape) Field(name string) *Field {
	if i := slices.IndexFunc(s.Fields, func(f Field) bool { return f.Name == name }); i >= 0 {
		return &s.Fields[i]
	}
	return nil
}

// A PartialIndex is a unique index that covers only the rows that meet a condition.
type PartialIndex struct {
	Columns []string `json:"columns"`
	// Condition is SQL that names the table's columns without the table.
	Condition string `json:"condition"`
	// Reads lists the columns in the condition.
	Reads []string `json:"reads,omitempty"`
}
