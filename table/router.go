package table

import (
	"reflect"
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
	var err error
	if t.conditions, err = parseWhere(t.Where); err != nil {
		return err
	}
	t.mapped = t.Stream != "" || len(t.Where) > 0 || t.UnknownFields == Ignore || len(t.ID) > 0 || t.Envelope != ""
	for i := range t.Columns {
		c := &t.Open[i]
		t.mapped = t.mapped || t.Columns[i].isMapped() || c.source.path == nil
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

// bindPartitionBy checks that the writes of any one row all go to one partition, which keeps them in order.
func (r *Router) bindPartitionBy() error {
	if r.PartitionBy == "" {
		return nil
	}
	steps, err := checkPath(`"partition_by"`, r.PartitionBy)
	if err != nil {
		return err
	}
	r.partitionNode = r.paths.add(steps)
	for _, t := range r.Tables {
		c := t.keyColumnAt(steps)
		if c == nil {
			return Unfit(`the stream is partitioned by %q, so table %q needs a key column with that "from", and no "bucket" or "default"`,
				r.PartitionBy, t.Name)
		}
		if c.Folding == FoldCollated {
			return c.cannotPartition(t, `leave out "partition_by" and have one partition, partition by another column of the key`)
		}
		column := c.forPartitioning()
		if r.partitionColumn != nil && !reflect.DeepEqual(column, r.partitionColumn) {
			first := r.Tables[0].keyColumnAt(steps)
			return Unfit("the stream is partitioned by %q, which column %q of table %q reads as %s, and column %q of table %q as %s: "+
				"give them the same type, scale, collation and epoch",
				r.PartitionBy, first.Name, r.Tables[0].Name, first.SQL, c.Name, t.Name, c.SQL)
		}
		r.partitionColumn = column
	}
	return nil
}

// keyColumnAt returns a column of the key that takes the value at a path unchanged, or nil.
func (t *Table) keyColumnAt(steps path) *Column {
	for _, column := range t.KeyColumns {
		c := &t.Open[column]
		if slices.Equal(c.source.path, steps) && c.source.bucketing == nil && c.source.fallback == "" {
			return c
		}
	}
	return nil
}

// forPartitioning returns a column with only what decides which of c's values are equal.
// It has none of the limits, in which tables may differ. PartitionType has the same fields.
func (c *Column) forPartitioning() *Column {
	f := Field{Type: c.Type, Padded: c.Padded, Folding: c.Folding, Network: c.Network, Opaque: c.Opaque}
	if c.Type == Float {
		f.Bits = c.floatBits()
	}
	if c.Type == Decimal && c.Precision != 0 {
		f.Precision = MaxDigits
		f.Scale = c.Scale
	}
	return &Column{Field: f, epochUnit: c.epochUnit}
}

// A PartitionType is all that decides the canonical form of a stream's value at PartitionBy, and so
// a write's partition and id. It is stored with the stream, since it must outlast the tables that it came from.
type PartitionType struct {
	Type      Type    `json:"type"`
	Bits      int     `json:"bits,omitzero"`
	Precision int     `json:"precision,omitzero"`
	Scale     int     `json:"scale,omitzero"`
	Padded    bool    `json:"padded,omitzero"`
	Folding   Folding `json:"folding,omitzero"`
	Network   Network `json:"network,omitzero"`
	Opaque    bool    `json:"opaque,omitzero"`
	EpochUnit int64   `json:"epoch_unit,omitzero"`
}

// PartitionType returns the zero value if the stream has no PartitionBy, or no table.
func (r *Router) PartitionType() PartitionType {
	c := r.partitionColumn
	if c == nil {
		return PartitionType{}
	}
	return PartitionType{
		Type: c.Type, Bits: c.Bits, Precision: c.Precision, Scale: c.Scale,
		Padded: c.Padded, Folding: c.Folding, Network: c.Network, Opaque: c.Opaque, EpochUnit: c.epochUnit,
	}
}

// unsignedColumn reads the ints that are too large for a partitionColumn, which is signed whatever the tables' columns are.
var unsignedColumn = &Column{Field: Field{Type: Int, Unsigned: true}}

// appendPartitionKey appends the canonical form of what a pathReader found at PartitionBy, or nothing if no table could take it.
func (r *Router) appendPartitionKey(key []byte, raw string) []byte {
	if isMissing(raw) || raw == repeated {
		return key
	}
	c := r.partitionColumn
	value := c.decodeLeniently(raw)
	if value.State != Present && c.Type == Int {
		value = unsignedColumn.decodeLeniently(raw)
	}
	if value.State != Present {
		return key
	}
	return c.appendKey(key, c.asKey(value))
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
