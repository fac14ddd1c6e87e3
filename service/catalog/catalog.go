// Package catalog keeps each server's cache of the tables that are declared in the database.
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

	"mergeq/service/fault"
	"mergeq/table"
	"mergeq/target"
)

const (
	// lookupTimeout bounds how long a write waits for the database, which it does not need.
	lookupTimeout   = 2 * time.Second
	recheckInterval = 100 * time.Millisecond
)

// A Table is a declared table.
type Table struct {
	*table.Table
	Topic    string
	Revision int64

	nextRecheck atomic.Int64
}

// A Catalog is safe for concurrent use. Finding a cached table takes no lock and no I/O.
type Catalog struct {
	db        *target.DB
	namespace string
	tables    atomic.Pointer[map[string]*Table]

	mu sync.Mutex
	// revisions includes withdrawn tables, so that a slow reader cannot bring one back.
	revisions map[string]int64
	// changes counts the changes to tables.
	changes int64
}

// New returns an empty Catalog.
func New(db *target.DB, namespace string) *Catalog {
	c := &Catalog{db: db, namespace: namespace, revisions: map[string]int64{}}
	c.tables.Store(&map[string]*Table{})
	return c
}

// Topic returns the name of a table's topic.
func (c *Catalog) Topic(name string) string { return c.namespace + "." + name }

// All returns the cached tables, by name.
func (c *Catalog) All() []*Table {
	return slices.SortedFunc(maps.Values(*c.tables.Load()), func(a, b *Table) int { return strings.Compare(a.Name, b.Name) })
}

// Cached returns a table, or nil if this server does not know it.
func (c *Catalog) Cached(name string) *Table { return (*c.tables.Load())[name] }

// Get returns a table. It asks the database about one that this server does not know.
func (c *Catalog) Get(ctx context.Context, name string) (*Table, error) {
	if t := c.Cached(name); t != nil {
		return t, nil
	}
	return c.fetch(ctx, name)
}

func (c *Catalog) fetch(ctx context.Context, name string) (*Table, error) {
	if table.CheckName(name) != nil {
		return nil, notFound(name)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	entry, err := c.db.Entry(ctx, name)
	switch {
	case errors.Is(err, target.ErrNoTable):
		return nil, notFound(name)
	case err != nil:
		return nil, fmt.Errorf("look up the table %s: %w", name, err)
	}
	return c.Adopt(&entry)
}

func notFound(name string) error {
	return fault.New(fault.NotFound, "no table %.80q is declared: declare it with PUT /v1/tables/{table}", name)
}

// Adopt returns the table that an entry declares, and caches it unless a later one is known.
func (c *Catalog) Adopt(entry *target.Entry) (*Table, error) {
	if t := c.Cached(entry.Name); t != nil && t.Revision == entry.Revision {
		return t, nil
	}
	t, err := c.bind(entry)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry.Revision > c.revisions[entry.Name] {
		c.revisions[entry.Name] = entry.Revision
		c.replace(entry.Name, t)
	}
	if t == nil {
		return nil, notFound(entry.Name)
	}
	return t, nil
}

// bind returns nil for a table that is withdrawn.
func (c *Catalog) bind(entry *target.Entry) (*Table, error) {
	d, err := entry.Declaration()
	if err != nil || d.Withdrawn {
		return nil, err
	}
	bound, err := table.Bind(d.Definition, d.Shape)
	if err != nil {
		return nil, fmt.Errorf("read the definition of %s: %w", entry.Name, err)
	}
	return &Table{Table: bound, Topic: c.Topic(entry.Name), Revision: entry.Revision}, nil
}

// replace publishes a new map. The caller holds mu.
func (c *Catalog) replace(name string, t *Table) {
	tables := maps.Clone(*c.tables.Load())
	if tables[name] = t; t == nil {
		delete(tables, name)
	}
	c.tables.Store(&tables)
	c.changes++
}

// Current returns the table of a transaction, as the database has it at this moment.
func (c *Catalog) Current(ctx context.Context, tx *target.Tx) (*Table, error) {
	t, err := c.Adopt(&tx.Entry)
	if err != nil {
		return nil, err
	}
	bound, err := tx.Current(ctx, t.Table)
	if err != nil {
		return nil, err
	}
	return c.reshape(t, bound), nil
}

// Fresh is Current without a transaction.
func (c *Catalog) Fresh(ctx context.Context, name string) (*Table, error) {
	t, err := c.fetch(ctx, name)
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
func (c *Catalog) Recheck(ctx context.Context, t *Table) *Table {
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

func (c *Catalog) reshape(t *Table, bound *table.Table) *Table {
	if bound == t.Table {
		return t
	}
	next := &Table{Table: bound, Topic: t.Topic, Revision: t.Revision}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Cached(t.Name) == t {
		c.replace(t.Name, next)
	}
	return next
}

// Names returns the name of each table.
func Names(tables []*Table) []string {
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = t.Name
	}
	return names
}

// Topics returns the topic of each table.
func Topics(tables []*Table) []string {
	topics := make([]string, len(tables))
	for i, t := range tables {
		topics[i] = t.Topic
	}
	return topics
}
