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

	Stream         string             `json:"stream,omitzero"`
	Where          map[string]Literal `json:"where,omitempty"`
	IgnoresUnknown bool               `json:"ignores_unknown,omitzero"`
	ID             []string           `json:"id,omitempty"`
}

// Revision returns a hash of what a resolved definition makes a write mean. It is never 0,
// and settings such as auto_update do not change it.
func (d *Definition) Revision() uint64 {
	return hashMeaning(meaning{
		Target: d.Target, Key: d.Key, Columns: d.Columns, Version: d.Version, Ops: d.Ops,
		Stream: d.Stream, Where: d.Where, IgnoresUnknown: d.ignoresUnknown(), ID: d.ID,
	})
}

// ignoresUnknown reports whether a write may have fields that nothing reads.
func (d *Definition) ignoresUnknown() bool { return d.Stream != "" || d.UnknownFields == Ignore }

// A streamMeaning is the meaning of a shared stream.
type streamMeaning struct {
	ID          []string `json:"id,omitempty"`
	PartitionBy string   `json:"partition_by,omitzero"`
	// Tables holds the revision of each table.
	Tables map[string]uint64 `json:"tables"`
}

func (r *Router) sharedRevision() uint64 {
	m := streamMeaning{ID: r.ID, PartitionBy: r.PartitionBy, Tables: map[string]uint64{}}
	for _, t := range r.Tables {
		m.Tables[t.Name] = t.router.revision
	}
	return hashMeaning(m)
}

func hashMeaning(m any) uint64 {
	text, _ := json.Marshal(m, json.Deterministic(true)) // Text and numbers always marshal.
	return max(xxh3.Hash(text), 1)
}
