package table

import (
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
	m := meaning{Target: d.Target, Key: d.Key, Columns: d.Columns, Version: d.Version, Ops: d.Ops}
	text, _ := json.Marshal(m) // Text and numbers always marshal.
	return max(xxh3.Hash(text), 1)
}
