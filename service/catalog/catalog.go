// Package catalog keeps each server's cache of the definitions that are declared in the database.
//
// A [Stream] is a topic with its checkpoint, dedup entries and rejects. A shared stream is declared by itself,
// and feeds the tables that name it. Any other table has a stream of its own, with the same name. Code about
// the queue looks up a Stream, and code about rows a [Table]. Streams and tables share one set of names, and
// asking for a stream by the name of a fed table gives a [FedError].
//
// A stream is declared, withdrawn or purged. A withdrawn one takes no writes, but still has its
// topic, checkpoint and rejects, so the cache keeps it. Only the methods with Withdrawn in their
// name return it. A purged one is not found at all.
//
// The cache may be a second behind the database, or much more during an outage. That is safe because
// each record carries the revision that accepted it, and [Revisions] finds that definition again.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mergeq/database"
	"mergeq/service/fault"
	"mergeq/table"
)

const (
	// lookupTimeout bounds how long a write waits for the database, which it does not need.
	lookupTimeout = 2 * time.Second
	// recheckInterval is how often refused writes to one stream may cause a look-up.
	recheckInterval = 100 * time.Millisecond
)

// A Catalog is safe for concurrent use. Finding a cached stream takes no lock and no I/O.
type Catalog struct {
	db        *database.DB
	namespace string
	// cache is never changed, only replaced, and that under mu.
	cache atomic.Pointer[cache]

	mu sync.Mutex
	// generations includes purged streams and fed tables, so that a slow reader cannot bring one back.
	generations map[string]int64
	// changes counts how often cache has been replaced.
	changes int64
}

// A cache holds the streams, and the tables that shared ones feed, by name.
type cache struct {
	streams map[string]*Stream
	fed     map[string]*Table
}

// New returns an empty Catalog.
func New(db *database.DB, namespace string) *Catalog {
	c := &Catalog{db: db, namespace: namespace, generations: map[string]int64{}}
	c.cache.Store(&cache{streams: map[string]*Stream{}})
	return c
}

// Topic returns the name of a stream's topic, as far as this server knows the stream.
func (c *Catalog) Topic(name string) string {
	if stream := c.cachedOrWithdrawn(name); stream != nil {
		return stream.Topic
	}
	return c.OwnTopic(name)
}

// TopicOf returns the name of a stream's topic under a declaration.
func (c *Catalog) TopicOf(name string, declaration *database.Declaration) string {
	if declaration.Foreign() {
		return declaration.Stream.Topic
	}
	return c.OwnTopic(name)
}

// OwnTopic returns the name of the topic that mergeq makes for a stream. It is never a foreign one.
func (c *Catalog) OwnTopic(name string) string { return c.namespace + "." + name }

// All returns the cached streams that are declared, in the order of their names.
func (c *Catalog) All() []*Stream {
	return slices.DeleteFunc(c.AllWithWithdrawn(), func(s *Stream) bool { return s.Withdrawn })
}

// AllWithWithdrawn is All with the withdrawn streams.
func (c *Catalog) AllWithWithdrawn() []*Stream {
	byName := func(a, b *Stream) int { return strings.Compare(a.Name, b.Name) }
	return slices.SortedFunc(maps.Values(c.cache.Load().streams), byName)
}

func (c *Catalog) cachedOrWithdrawn(name string) *Stream { return c.cache.Load().streams[name] }

// Cached returns a declared stream, or nil if this server does not know it.
func (c *Catalog) Cached(name string) *Stream {
	stream := c.cachedOrWithdrawn(name)
	if stream == nil || stream.Withdrawn {
		return nil
	}
	return stream
}

// Get returns a declared stream. It asks the database about one that this server does not know.
func (c *Catalog) Get(ctx context.Context, name string) (*Stream, error) {
	return RequireDeclared(c.GetOrWithdrawn(ctx, name))
}

// GetOrWithdrawn is Get for a stream that may be withdrawn. It asks the database
// about a withdrawn one too, since another server may have declared it again.
func (c *Catalog) GetOrWithdrawn(ctx context.Context, name string) (*Stream, error) {
	if stream := c.Cached(name); stream != nil {
		return stream, nil
	}
	if t := c.cache.Load().fed[name]; t != nil {
		return nil, fedBy(name, t.Stream.Name)
	}
	return c.fetch(ctx, name)
}

// RequireDeclared passes on the result of a look-up, unless the stream is withdrawn.
func RequireDeclared(stream *Stream, err error) (*Stream, error) {
	if err != nil {
		return nil, err
	}
	if stream.Withdrawn {
		return nil, NotFound(stream.Name)
	}
	return stream, nil
}

func (c *Catalog) fetch(ctx context.Context, name string) (*Stream, error) {
	if table.CheckName(name) != nil {
		return nil, NotFound(name)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	entry, err := c.db.Entry(ctx, name)
	if errors.Is(err, database.ErrNoTable) {
		return nil, NotFound(name)
	}
	if err != nil {
		return nil, fmt.Errorf("look up the table %s: %w", name, err)
	}
	return c.FromEntry(&entry)
}

// NotFound returns the error for a name that is not declared.
func NotFound(name string) error {
	return fault.New(fault.NotFound,
		"no table %.80q is declared, nor a stream: declare it with PUT /v1/tables/{table} or PUT /v1/streams/{stream}", name)
}

// FromEntry returns an entry's stream, which may be withdrawn, and caches it unless a later one is known.
func (c *Catalog) FromEntry(entry *database.Entry) (*Stream, error) {
	stream, err := c.streamOf(entry)
	if err != nil {
		return nil, err
	}
	c.cacheIfLater(entry.Name, entry.Generation, stream)
	if stream == nil {
		return nil, noStream(entry)
	}
	return stream, nil
}

// noStream returns the error for an entry that has no stream.
func noStream(entry *database.Entry) error {
	declaration, err := entry.Declaration()
	if err != nil {
		return err
	}
	if declaration.Withdrawn {
		return NotFound(entry.Name)
	}
	return fedBy(entry.Name, declaration.FedBy())
}

// streamOf returns an entry's stream, or nil if that is purged or the entry is a fed table's.
// It is the cached one if that has the same generation.
func (c *Catalog) streamOf(entry *database.Entry) (*Stream, error) {
	if cached := c.cachedOrWithdrawn(entry.Name); cached != nil && cached.Generation == entry.Generation {
		return cached, nil
	}
	declaration, err := entry.Declaration()
	if err != nil {
		return nil, err
	}
	if declaration.Purged || declaration.FedBy() != "" {
		return nil, nil
	}
	stream, err := c.newStream(&declaration)
	if err != nil {
		return nil, fmt.Errorf("read the definition of %s: %w", entry.Name, err)
	}
	stream.Generation = entry.Generation
	return stream, nil
}

func (c *Catalog) cacheIfLater(name string, generation int64, stream *Stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if generation > c.generations[name] {
		c.generations[name] = generation
		c.replace(name, stream)
	}
}

// replace publishes a new map, in which a nil stream removes the name. The caller holds mu.
func (c *Catalog) replace(name string, stream *Stream) {
	streams := maps.Clone(c.cache.Load().streams)
	if stream == nil {
		delete(streams, name)
	} else {
		streams[name] = stream
	}
	c.publish(streams)
}

// publish replaces the cache. The caller holds mu.
func (c *Catalog) publish(streams map[string]*Stream) {
	fed := map[string]*Table{}
	for _, stream := range streams {
		if stream.Shared == nil {
			continue
		}
		for _, t := range stream.Tables {
			fed[t.Name] = t
		}
	}
	c.cache.Store(&cache{streams: streams, fed: fed})
	c.changes++
}
