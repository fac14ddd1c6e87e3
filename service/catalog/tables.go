package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mergeq/service/fault"
)

// AllTables returns the cached tables that are declared, whatever feeds them, in the order of their names.
func (c *Catalog) AllTables() []*Table {
	var tables []*Table
	for _, stream := range c.All() {
		tables = append(tables, stream.Tables...)
	}
	slices.SortFunc(tables, func(a, b *Table) int { return strings.Compare(a.Name, b.Name) })
	return tables
}

// CachedTable returns a declared table, or nil if this server does not know it.
func (c *Catalog) CachedTable(name string) *Table {
	if stream := c.Cached(name); stream != nil {
		return stream.Table(name)
	}
	return c.cache.Load().fed[name]
}

// GetTable returns a declared table. It asks the database about one that this server does not know.
func (c *Catalog) GetTable(ctx context.Context, name string) (*Table, error) {
	if t := c.CachedTable(name); t != nil {
		return t, nil
	}
	return c.fetchTable(ctx, name)
}

// FreshTable is Fresh for one table. It leaves the stream's other tables as they
// are, so that one which is locked or no longer fits does not stop this one's reads.
func (c *Catalog) FreshTable(ctx context.Context, name string) (*Table, error) {
	t, err := c.fetchTable(ctx, name)
	if err != nil {
		return nil, err
	}
	stream, err := c.rebind(ctx, c.db, t.Stream, name)
	if err != nil {
		return nil, err
	}
	return stream.Table(name), nil
}

// fetchTable reads a declared table from the database.
func (c *Catalog) fetchTable(ctx context.Context, name string) (*Table, error) {
	// Knowing the stream saves reading the table's own entry.
	if cached := c.cache.Load().fed[name]; cached != nil {
		t, err := c.fetchTableOf(ctx, cached.Stream.Name, name)
		if !fault.Is(err, fault.NotFound) {
			return t, err
		}
	}
	t, err := c.fetchTableOf(ctx, name, name)
	if fed, ok := errors.AsType[*FedError](err); ok {
		return c.fetchTableOf(ctx, fed.Stream, name)
	}
	return t, err
}

func (c *Catalog) fetchTableOf(ctx context.Context, streamName, name string) (*Table, error) {
	stream, err := RequireDeclared(c.fetch(ctx, streamName))
	if err != nil {
		return nil, err
	}
	if t := stream.Table(name); t != nil {
		return t, nil
	}
	if streamName == name {
		return nil, fault.New(fault.NotFound, "%s is a stream, and not a table: see GET /v1/streams/%[1]s", name)
	}
	return nil, NotFound(name)
}

// A FedError comes from asking for a stream by the name of a table that a shared stream feeds.
type FedError struct{ Table, Stream string }

func (e *FedError) Error() string {
	return fmt.Sprintf("the table %s has no queue of its own, since the stream %s feeds it: use /v1/streams/%[2]s", e.Table, e.Stream)
}

func fedBy(name, stream string) error {
	return fault.New(fault.FedByStream, "%w", &FedError{Table: name, Stream: stream})
}
