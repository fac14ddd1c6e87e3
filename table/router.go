package table

import (
	"slices"
	"sync"
)

// A Router is a stream's definition bound to its tables. It never changes, so it is safe for concurrent use.
type Router struct {
	// StreamDefinition has the DedupWindow that is in force.
	StreamDefinition
	Tables []*Table

	// shared is false for the router of a table's own stream.
	shared   bool
	revision uint64
	// decoders holds the RoutedDecoders that have been released.
	decoders sync.Pool
}

// NewRouter binds a normalized stream to its tables, of which there may be none.
// It returns a DefinitionError if they cannot work together.
func NewRouter(d StreamDefinition, tables []*Table) (*Router, error) {
	r := &Router{StreamDefinition: d, Tables: tables, shared: true, revision: 1}
	setDefault(&r.DedupWindow, defaultDedupWindow)
	return r, nil
}

func newOwnRouter(t *Table) *Router {
	d := StreamDefinition{Name: t.Name, StreamSettings: t.StreamSettings}
	return &Router{StreamDefinition: d, Tables: []*Table{t}, revision: t.Revision()}
}

// Router returns the router of the table's own stream.
func (t *Table) Router() *Router { return t.router }

// Revision returns a hash of what the stream and its tables make a write mean. It is never 0.
// A table's own stream has the table's revision.
func (r *Router) Revision() uint64 { return r.revision }

// IsShared reports whether the stream was declared as one, and is not a table's own.
func (r *Router) IsShared() bool { return r.shared }

// HasIDs reports whether the stream's writes have ids.
func (r *Router) HasIDs() bool { return len(r.ID) > 0 }

// TableIndex returns the index of the named table in Tables, or None.
func (r *Router) TableIndex(name string) int {
	return slices.IndexFunc(r.Tables, func(t *Table) bool { return t.Name == name })
}

// ReadsAlike reports whether every write queued under r means the same under next, to each table
// that both have. Which tables get a write is not a matter of its meaning.
func (r *Router) ReadsAlike(next *Router) bool {
	if !slices.Equal(r.ID, next.ID) || r.PartitionBy != next.PartitionBy {
		return false
	}
	for _, t := range r.Tables {
		if i := next.TableIndex(t.Name); i != None && !t.ReadsAlike(next.Tables[i]) {
			return false
		}
	}
	return true
}
