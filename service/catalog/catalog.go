// Package catalog keeps each server's cache of the definitions that are declared in the database.
//
// Declaring a table makes a [Stream]: a topic with its checkpoint, dedup entries and rejects, which
// feeds that table. Code about the queue uses the stream, and code about rows uses its Table.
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
	// streams is by name. The map is never changed, only replaced, and that under mu.
	streams atomic.Pointer[map[string]*Stream]

	mu sync.Mutex
	// generations includes purged streams, so that a slow reader cannot bring one back.
	generations map[string]int64
	// changes counts how often streams has been replaced.
	changes int64
}

// New returns an empty Catalog.
func New(db *database.DB, namespace string) *Catalog {
	c := &Catalog{db: db, namespace: namespace, generations: map[string]int64{}}
	c.streams.Store(&map[string]*Stream{})
	return c
}

// Topic returns the name of a stream's topic.
func (c *Catalog) Topic(name string) string { return c.namespace + "." + name }

// All returns the cached streams that are declared, in the order of their names.
func (c *Catalog) All() []*Stream {
	return slices.DeleteFunc(c.AllWithWithdrawn(), func(s *Stream) bool { return s.Withdrawn })
}

// AllWithWithdrawn is All with the withdrawn streams.
func (c *Catalog) AllWithWithdrawn() []*Stream {
	byName := func(a, b *Stream) int { return strings.Compare(a.Name, b.Name) }
	return slices.SortedFunc(maps.Values(*c.streams.Load()), byName)
}

func (c *Catalog) cachedOrWithdrawn(name string) *Stream { return (*c.streams.Load())[name] }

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
	return c.fetch(ctx, name)
}

// RequireDeclared passes on the result of a look-up, unless the stream is withdrawn.
func RequireDeclared(stream *Stream, err error) (*Stream, error) {
	if err != nil {
		return nil, err
	}
	if stream.Withdrawn {
		return nil, notFound(stream.Name)
	}
	return stream, nil
}

func (c *Catalog) fetch(ctx context.Context, name string) (*Stream, error) {
	if table.CheckName(name) != nil {
		return nil, notFound(name)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	entry, err := c.db.Entry(ctx, name)
	if errors.Is(err, database.ErrNoTable) {
		return nil, notFound(name)
	}
	if err != nil {
		return nil, fmt.Errorf("look up the table %s: %w", name, err)
	}
	return c.FromEntry(&entry)
}

func notFound(name string) error {
	return fault.New(fault.NotFound, "no table %.80q is declared: declare it with PUT /v1/tables/{table}", name)
}

// FromEntry returns an entry's stream, which may be withdrawn, and caches it unless a later one is known.
func (c *Catalog) FromEntry(entry *database.Entry) (*Stream, error) {
	stream, err := c.streamOf(entry)
	if err != nil {
		return nil, err
	}
	c.cacheIfLater(entry.Name, entry.Generation, stream)
	if stream == nil {
		return nil, notFound(entry.Name)
	}
	return stream, nil
}

// streamOf returns an entry's stream, or nil if that is purged. It is the cached one if that has the same generation.
func (c *Catalog) streamOf(entry *database.Entry) (*Stream, error) {
	if cached := c.cachedOrWithdrawn(entry.Name); cached != nil && cached.Generation == entry.Generation {
		return cached, nil
	}
	declaration, err := entry.Declaration()
	if err != nil {
		return nil, err
	}
	if declaration.Purged {
		return nil, nil
	}
	stream, err := c.newStream(declaration.Definition, declaration.Shape, declaration.Definition.Revision())
	if err != nil {
		return nil, fmt.Errorf("read the definition of %s: %w", entry.Name, err)
	}
	stream.Generation = entry.Generation
	stream.Withdrawn = declaration.Withdrawn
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
	streams := maps.Clone(*c.streams.Load())
	if stream == nil {
		delete(streams, name)
	} else {
		streams[name] = stream
	}
	c.streams.Store(&streams)
	c.changes++
}

// Current returns a transaction's stream, with its table bound to the schema that the database has at this moment.
func (c *Catalog) Current(ctx context.Context, tx *database.Tx) (*Stream, error) {
	stream, err := c.FromEntry(&tx.Entry)
	if err != nil {
		return nil, err
	}
	current, err := tx.Current(ctx, stream.Table)
	if err != nil {
		return nil, err
	}
	return c.withCurrentTable(stream, current), nil
}

// Fresh is Current without a transaction, for a stream that must be declared.
func (c *Catalog) Fresh(ctx context.Context, name string) (*Stream, error) {
	stream, err := RequireDeclared(c.fetch(ctx, name))
	if err != nil {
		return nil, err
	}
	current, err := c.db.Current(ctx, stream.Table)
	if err != nil {
		return nil, err
	}
	return c.withCurrentTable(stream, current), nil
}

// withCurrentTable returns the stream with its table as just bound, and caches that unless a later stream is known.
func (c *Catalog) withCurrentTable(stream *Stream, current *table.Table) *Stream {
	if current == stream.Table {
		return stream
	}
	next := stream.withTable(current)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cachedOrWithdrawn(stream.Name) == stream {
		c.replace(stream.Name, next)
	}
	return next
}

// Recheck returns a later version of a stream, or nil. It is for a write that the stream refuses,
// which may fit a change made elsewhere. However many ask, it seldom asks the database.
func (c *Catalog) Recheck(ctx context.Context, stream *Stream) *Stream {
	if stream.claimRecheck() {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		if _, err := c.Fresh(ctx, stream.Name); err == nil {
			stream.nextRecheck.Store(time.Now().Add(recheckInterval).UnixNano())
		}
	}
	later := c.Cached(stream.Name)
	if later == stream {
		return nil
	}
	return later
}

// claimRecheck reports whether the caller is the one to ask the database now.
// Others are kept out for as long as that can take, and so for all of it if the database is down.
func (s *Stream) claimRecheck() bool {
	due := s.nextRecheck.Load()
	now := time.Now()
	return now.UnixNano() >= due && s.nextRecheck.CompareAndSwap(due, now.Add(lookupTimeout).UnixNano())
}
