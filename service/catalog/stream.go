package catalog

import (
	"sync/atomic"
	"time"

	"mergeq/merger"
	"mergeq/table"
)

// A Stream is a queue with one checkpoint, and the table that it feeds. It has that table's name.
// A Stream never changes: the catalog replaces it.
type Stream struct {
	Name  string
	Topic string
	table.StreamSettings
	Table *table.Table

	// Generation grows with each change to the declaration. It is 0 for a stream that comes from a Copy.
	Generation int64
	// Revision is what the records that this stream accepts carry. It is that of the definition
	// as declared, which stays the same when a column is widened in the database.
	Revision uint64
	// Withdrawn is set if the stream takes no writes. Other servers may have queued some before they knew.
	Withdrawn bool

	// zone is that of the windows for automatic updates.
	zone *time.Location
	// nextRecheck is when Catalog.Recheck may next ask the database, in Unix nanoseconds.
	nextRecheck atomic.Int64
}

// newStream binds a definition, and returns the stream that its table has of its own.
func (c *Catalog) newStream(definition table.Definition, shape *table.Shape, revision uint64) (*Stream, error) {
	t, err := merger.Bind(definition, shape)
	if err != nil {
		return nil, err
	}
	zone, err := t.AutoUpdate.Zone()
	if err != nil {
		return nil, err
	}
	return &Stream{
		Name: t.Name, Topic: c.Topic(t.Name), StreamSettings: t.StreamSettings,
		Table: t, Revision: revision, zone: zone,
	}, nil
}

// withTable returns a copy of the stream that feeds its table under a later schema.
func (s *Stream) withTable(t *table.Table) *Stream {
	return &Stream{
		Name: s.Name, Topic: s.Topic, StreamSettings: s.StreamSettings, Table: t,
		Generation: s.Generation, Revision: s.Revision, Withdrawn: s.Withdrawn, zone: s.zone,
	}
}

// InWindow reports whether a partition may be updated automatically at a time.
func (s *Stream) InWindow(partition int, at time.Time) bool {
	return s.AutoUpdate.InWindow(partition, at.In(s.zone))
}

// Names returns the name of each stream.
func Names(streams []*Stream) []string {
	names := make([]string, len(streams))
	for i, stream := range streams {
		names[i] = stream.Name
	}
	return names
}

// Topics returns the topic of each stream.
func Topics(streams []*Stream) []string {
	topics := make([]string, len(streams))
	for i, stream := range streams {
		topics[i] = stream.Topic
	}
	return topics
}
