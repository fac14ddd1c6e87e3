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

	// paths holds all that is read of a write. The nodes below are in it.
	paths *pathTrie
	// routes is in step with Tables.
	routes   []route
	readings []reading
	idNodes  []int
	// partitionColumn reads the value at partitionNode. It is nil without PartitionBy, and without a table.
	partitionColumn *Column
	partitionNode   int
	// envelope is nil if the stream has none.
	envelope path

	// decoders holds the RoutedDecoders that have been released.
	decoders sync.Pool
}

// NewRouter binds a normalized stream to its tables, of which there may be none.
// It returns a DefinitionError if they cannot work together.
func NewRouter(d StreamDefinition, tables []*Table) (*Router, error) {
	r := &Router{StreamDefinition: d, Tables: tables, shared: true}
	if d.DedupWindow == 0 {
		r.DedupWindow = defaultDedupWindow
		for _, t := range tables {
			r.DedupWindow = max(r.DedupWindow, t.longestOpen())
		}
	}
	if err := r.compilePaths(); err != nil {
		return nil, err
	}
	if err := r.bindPartitionBy(); err != nil {
		return nil, err
	}
	r.revision = r.sharedRevision()
	return r, nil
}

// Mapped reports whether reading a write takes more than matching its members to the table's columns by name.
func (t *Table) Mapped() bool { return t.mapped }

// bindRouter gives a table whose columns are bound the router of its own stream.
func (t *Table) bindRouter() error {
	conditions, err := parseWhere(t.Where)
	if err != nil {
		return err
	}
	t.conditions = conditions
	t.mapped = t.needsMapping()
	for i := range t.Columns {
		c := &t.Open[i]
		if c.IsKey && c.source.queuedAt && t.Partitions > 1 {
			return Unfit("column %q takes %q, which is not known until a write has its partition: "+
				"take it out of the key, or have one partition", c.Name, QueuedAt)
		}
	}
	d := StreamDefinition{Name: t.Name, StreamSettings: t.StreamSettings}
	t.router = &Router{StreamDefinition: d, Tables: []*Table{t}, revision: t.Revision()}
	if !t.mapped {
		return nil
	}
	return t.router.compilePaths()
}

// needsMapping reports whether the definition asks for anything that only a RoutedDecoder does.
func (t *Table) needsMapping() bool {
	if t.ignoresUnknown() || len(t.Where) > 0 || len(t.ID) > 0 || t.Envelope != "" {
		return true
	}
	return slices.ContainsFunc(t.Columns, func(d ColumnDefinition) bool { return d.isMapped() })
}

// compilePaths puts the paths of the id and of all the tables into one trie.
func (r *Router) compilePaths() error {
	id, envelope, err := r.parsePaths()
	if err != nil {
		return err
	}
	r.envelope = envelope
	r.paths = newPathTrie()
	for _, steps := range id {
		r.idNodes = append(r.idNodes, r.paths.add(steps))
	}
	for _, t := range r.Tables {
		r.addRoute(t)
	}
	return nil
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

// TakesWrites is false for a stream with PartitionBy and no table, which cannot tell yet which values are equal.
func (r *Router) TakesWrites() bool { return r.PartitionBy == "" || len(r.Tables) > 0 }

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
