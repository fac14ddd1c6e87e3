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
	lookupTimeout   = 2 * time.Second
	recheckInterval = 100 * time.Millisecond

	// RefreshInterval is how often each server calls Refresh.
	RefreshInterval = time.Second
	// NoticePeriod is when every server that can reach the database knows of a change.
	NoticePeriod = 2 * RefreshInterval
)

// A Catalog is safe for concurrent use. Finding a cached table takes no lock and no I/O.
type Catalog struct {
	db        *database.DB
	namespace string
	tables    atomic.Pointer[map[string]*Stream]

	mu sync.Mutex
	// generations includes purged tables, so that a slow reader cannot bring one back.
	generations map[string]int64
	// changes counts the changes to tables.
	changes int64
}

// New returns an empty Catalog.
func New(db *database.DB, namespace string) *Catalog {
	c := &Catalog{db: db, namespace: namespace, generations: map[string]int64{}}
	c.tables.Store(&map[string]*Stream{})
	return c
}

// Topic returns the name of a table's topic.
func (c *Catalog) Topic(name string) string { return c.namespace + "." + name }

// All returns the cached tables that are declared, by name.
func (c *Catalog) All() []*Stream {
	return slices.DeleteFunc(c.AllWithWithdrawn(), func(t *Stream) bool { return t.Withdrawn })
}

// AllWithWithdrawn is All with the withdrawn tables, which still have a topic, a checkpoint and rejects.
func (c *Catalog) AllWithWithdrawn() []*Stream {
	return slices.SortedFunc(maps.Values(*c.tables.Load()), func(a, b *Stream) int { return strings.Compare(a.Name, b.Name) })
}

func (c *Catalog) cachedQueue(name string) *Stream { return (*c.tables.Load())[name] }

// Cached returns a declared table, or nil if this server does not know it.
func (c *Catalog) Cached(name string) *Stream {
	if t := c.cachedQueue(name); t != nil && !t.Withdrawn {
		return t
	}
	return nil
}

// Get returns a declared table. It asks the database about one that this server does not know.
func (c *Catalog) Get(ctx context.Context, name string) (*Stream, error) {
	if t := c.Cached(name); t != nil {
		return t, nil
	}
	return RequireDeclared(c.fetch(ctx, name))
}

// GetOrWithdrawn is Get for a table that may be withdrawn.
func (c *Catalog) GetOrWithdrawn(ctx context.Context, name string) (*Stream, error) {
	if t := c.Cached(name); t != nil {
		return t, nil
	}
	return c.fetch(ctx, name)
}

// RequireDeclared passes on the result of a look-up, unless the table is withdrawn.
func RequireDeclared(t *Stream, err error) (*Stream, error) {
	if err == nil && t.Withdrawn {
		return nil, notFound(t.Name)
	}
	return t, err
}

func (c *Catalog) fetch(ctx context.Context, name string) (*Stream, error) {
	if table.CheckName(name) != nil {
		return nil, notFound(name)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	entry, err := c.db.Entry(ctx, name)
	switch {
	case errors.Is(err, database.ErrNoTable):
		return nil, notFound(name)
	case err != nil:
		return nil, fmt.Errorf("look up the table %s: %w", name, err)
	}
	return c.FromEntry(&entry)
}

func notFound(name string) error {
	return fault.New(fault.NotFound, "no table %.80q is declared: declare it with PUT /v1/tables/{table}", name)
}

// FromEntry returns an entry's table, which may be withdrawn, and caches it unless a later one is known.
func (c *Catalog) FromEntry(entry *database.Entry) (*Stream, error) {
	if t := c.cachedQueue(entry.Name); t != nil && t.Generation == entry.Generation {
		return t, nil
	}
	t, err := c.bind(entry)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry.Generation > c.generations[entry.Name] {
		c.generations[entry.Name] = entry.Generation
		c.replace(entry.Name, t)
	}
	if t == nil {
		return nil, notFound(entry.Name)
	}
	return t, nil
}

// bind returns nil for a table that is purged.
func (c *Catalog) bind(entry *database.Entry) (*Stream, error) {
	d, err := entry.Declaration()
	if err != nil || d.Purged {
		return nil, err
	}
	bound, err := table.Bind(d.Definition, d.Shape)
	if err != nil {
		return nil, fmt.Errorf("read the definition of %s: %w", entry.Name, err)
	}
	t, err := c.newStream(bound, d.Definition.Revision())
	if err != nil {
		return nil, fmt.Errorf("read the definition of %s: %w", entry.Name, err)
	}
	t.Generation = entry.Generation
	t.Withdrawn = d.Withdrawn
	return t, nil
}

// replace publishes a new map, in which a nil t removes the name. The caller holds mu.
func (c *Catalog) replace(name string, t *Stream) {
	tables := maps.Clone(*c.tables.Load())
	if t == nil {
		delete(tables, name)
	} else {
		tables[name] = t
	}
	c.tables.Store(&tables)
	c.changes++
}

// Current returns the table of a transaction, as the database has it at this moment.
func (c *Catalog) Current(ctx context.Context, tx *database.Tx) (*Stream, error) {
	t, err := c.FromEntry(&tx.Entry)
	if err != nil {
		return nil, err
	}
	bound, err := tx.Current(ctx, t.Table)
	if err != nil {
		return nil, err
	}
	return c.reshape(t, bound), nil
}

// Fresh is Current without a transaction, for a table that must be declared.
func (c *Catalog) Fresh(ctx context.Context, name string) (*Stream, error) {
	t, err := RequireDeclared(c.fetch(ctx, name))
	if err != nil {
		return nil, err
	}
	bound, err := c.db.Current(ctx, t.Table)
	if err != nil {
		return nil, err
	}
	return c.reshape(t, bound), nil
}

// Recheck returns a later version of t, or nil. It is for a write that t refuses, which may
// fit a change made elsewhere. However many ask, it seldom asks the database.
func (c *Catalog) Recheck(ctx context.Context, t *Stream) *Stream {
	next := t.nextRecheck.Load()
	if now := time.Now(); now.UnixNano() >= next && t.nextRecheck.CompareAndSwap(next, now.Add(lookupTimeout).UnixNano()) {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		if _, err := c.Fresh(ctx, t.Name); err == nil {
			t.nextRecheck.Store(time.Now().Add(recheckInterval).UnixNano())
		}
	}
	if later := c.Cached(t.Name); later != t {
		return later
	}
	return nil
}

func (c *Catalog) reshape(t *Stream, bound *table.Table) *Stream {
	if bound == t.Table {
		return t
	}
	next := t.withTable(bound)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cachedQueue(t.Name) == t {
		c.replace(t.Name, next)
	}
	return next
}

// Names returns the name of each table.
func Names(tables []*Stream) []string {
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = t.Name
	}
	return names
}

// Topics returns the topic of each table.
func Topics(tables []*Stream) []string {
	topics := make([]string, len(tables))
	for i, t := range tables {
		topics[i] = t.Topic
	}
	return topics
}
