package table

import (
	"reflect"
	"slices"

	"github.com/zeebo/xxh3"
)

// Partition returns the partition that a canonical key is queued in.
func (s *StreamSettings) Partition(key string) int {
	if s.Partitions <= 1 {
		return 0
	}
	return int(xxh3.HashString(key) % uint64(s.Partitions))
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
