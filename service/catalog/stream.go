package catalog

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"mergeq/database"
	"mergeq/merger"
	"mergeq/table"
)

// A Stream is a queue with one checkpoint, and the tables that it feeds.
// A Stream never changes: the catalog replaces it.
type Stream struct {
	Name  string
	Topic string
	// StreamSettings has the DedupWindow that is in effect, which tables that close their periods may have lengthened.
	table.StreamSettings
	Router *table.Router
	// Shared is the definition of a shared stream. It is nil for a table's own stream, which has that table's name.
	Shared *table.StreamDefinition
	// Tables is in step with Router.Tables.
	Tables []*Table

	// Generation grows with each change to the declaration. It is 0 for a stream that comes from a Copy.
	Generation int64
	// Revision is what the records that this stream accepts carry. It is that of the definitions
	// as declared, which stays the same when a column is widened in the database.
	Revision uint64
	// Withdrawn is set if the stream takes no writes. Other servers may have queued some before they knew.
	Withdrawn bool

	// fed is a shared stream's tables as they were declared, in step with Tables.
	fed []database.FedTable
	// zone is that of the windows for automatic updates.
	zone *time.Location
	// nextRecheck is when Catalog.Recheck may next ask the database, in Unix nanoseconds.
	nextRecheck atomic.Int64
}

// A Table is a table with the stream that feeds it, which is its own or a shared one.
type Table struct {
	*table.Table
	Stream *Stream
}

// DeclaredRevision returns the revision of the table's definition as it was declared.
func (t *Table) DeclaredRevision() uint64 {
	if t.Stream.Shared == nil {
		return t.Stream.Revision
	}
	return t.Stream.fed[slices.Index(t.Stream.Tables, t)].Definition.Revision()
}

// Warnings says what will go wrong with the table, by itself or with its stream's settings.
func (t *Table) Warnings() []string {
	warnings := append(t.Table.Warnings(), t.WindowWarnings(t.Stream.DedupWindow)...)
	if t.Stream.Foreign() {
		warnings = append(warnings, t.TopicWarnings()...)
	}
	return warnings
}

// Bind returns the router of a stream's declaration.
func Bind(declaration *database.Declaration) (*table.Router, error) {
	if declaration.Stream == nil {
		t, err := merger.Bind(declaration.Definition, declaration.Shape)
		if err != nil {
			return nil, err
		}
		return t.Router(), nil
	}
	var tables []*table.Table
	for _, fed := range declaration.Tables {
		t, err := merger.Bind(fed.Definition, fed.Shape)
		if err != nil {
			return nil, err
		}
		tables = append(tables, t)
	}
	return table.NewRouter(*declaration.Stream, tables)
}

// RevisionOf returns the revision that records carry if a stream's declaration accepts them.
func RevisionOf(declaration *database.Declaration) (uint64, error) {
	if declaration.Stream == nil {
		return declaration.Definition.Revision(), nil
	}
	router, err := Bind(declaration)
	if err != nil {
		return 0, err
	}
	return router.Revision(), nil
}

// newStream binds a stream's declaration.
func (c *Catalog) newStream(declaration *database.Declaration) (*Stream, error) {
	router, err := Bind(declaration)
	if err != nil {
		return nil, err
	}
	revision, err := RevisionOf(declaration)
	if err != nil {
		return nil, err
	}
	zone, err := declaration.Settings().AutoUpdate.Zone()
	if err != nil {
		return nil, err
	}
	s := &Stream{
		Name: router.Name, Topic: c.TopicOf(router.Name, declaration), Shared: declaration.Stream,
		Revision: revision, Withdrawn: declaration.Withdrawn, fed: declaration.Tables, zone: zone,
	}
	s.setRouter(router)
	return s, nil
}

// setRouter finishes a stream that is not published yet.
func (s *Stream) setRouter(router *table.Router) {
	s.Router = router
	for _, t := range router.Tables {
		s.Tables = append(s.Tables, &Table{Table: t, Stream: s})
	}
	s.StreamSettings = router.StreamSettings
}

// withTables returns a copy of the stream that feeds its tables under later schemas.
func (s *Stream) withTables(tables []*table.Table) (*Stream, error) {
	router, err := routerOf(s.Shared, tables)
	if err != nil {
		return nil, err
	}
	next := &Stream{
		Name: s.Name, Topic: s.Topic, Shared: s.Shared,
		Generation: s.Generation, Revision: s.Revision, Withdrawn: s.Withdrawn, fed: s.fed, zone: s.zone,
	}
	next.setRouter(router)
	return next, nil
}

// routerOf returns the router of tables that have been bound again. They fitted
// their stream when they were declared, so an error wraps table.ErrSchemaChanged.
func routerOf(shared *table.StreamDefinition, tables []*table.Table) (*table.Router, error) {
	if shared == nil {
		return tables[0].Router(), nil
	}
	router, err := table.NewRouter(*shared, tables)
	if err != nil {
		return nil, fmt.Errorf("%w: %s", table.ErrSchemaChanged, err.Error())
	}
	return router, nil
}

// Own returns the table whose own stream this is, or nil if the stream is shared.
func (s *Stream) Own() *table.Table {
	if s.Shared != nil {
		return nil
	}
	return s.Router.Tables[0]
}

// Table returns the stream's table with a name, or nil.
func (s *Stream) Table(name string) *Table {
	for _, t := range s.Tables {
		if t.Name == name {
			return t
		}
	}
	return nil
}

// Foreign reports whether the stream reads someone else's topic, which must never be written, trimmed or reconfigured.
func (s *Stream) Foreign() bool { return s.Shared != nil && s.Shared.Topic != "" }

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
