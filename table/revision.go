package table

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/zeebo/xxh3"
)

// A meaning is the part of a definition that says how a write is read and applied.
// Records store its hash, so a field that is added to it must be left out when it is zero.
type meaning struct {
	Target  string             `json:"target"`
	Key     []string           `json:"key"`
	Columns []ColumnDefinition `json:"columns"`
	Version string             `json:"version"`
	Ops     []Op               `json:"ops"`
}

// Revision returns a hash of what a resolved definition makes a write mean. It is never 0,
// and settings such as auto_update do not change it.
func (d *Definition) Revision() uint64 {
	text, _ := json.Marshal(meaning{d.Target, d.Key, d.Columns, d.Version, d.Ops}) // Text and numbers always marshal.
	return max(xxh3.Hash(text), 1)
}

// Earlier returns the table that reads writes as an earlier definition did, with t's settings.
// shape is the earlier target as it is now. Columns that it has lost are left out, so that only
// the writes that name them fail. The error wraps ErrSchemaChanged if no write could be read.
func (t *Table) Earlier(old Definition, shape *Shape) (*Table, error) {
	d := t.Definition
	d.Target, d.Key, d.Version, d.Ops = old.Target, old.Key, old.Version, old.Ops
	d.Columns, d.Partitions = nil, 1
	for _, column := range old.Columns {
		f := shape.Field(column.Name)
		if f == nil {
			continue
		}
		if !slices.Contains(f.Holds, column.Type) {
			column.Type = f.Type
		}
		d.Columns = append(d.Columns, column)
	}
	earlier, err := Bind(d, shape, t.rules)
	if err != nil {
		return nil, fmt.Errorf("%w: %s", ErrSchemaChanged, err.Error())
	}
	return earlier, nil
}
