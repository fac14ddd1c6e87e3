package catalog

// A table's schema can be changed in SQL at any time, without a new declaration. The look-ups in this file
// therefore bind the definitions again to the schemas that the database has, and cache the result.

import (
	"context"
	"fmt"
	"slices"
	"time"

	"mergeq/database"
	"mergeq/table"
)

// Current returns a transaction's stream, with its tables bound to the schemas that the database has at this moment.
func (c *Catalog) Current(ctx context.Context, tx *database.Tx) (*Stream, error) {
	stream, err := c.FromEntry(&tx.Entry)
	if err != nil {
		return nil, err
	}
	return c.rebind(ctx, tx, stream, everyTable)
}

// Fresh is Current without a transaction, for a stream that must be declared.
func (c *Catalog) Fresh(ctx context.Context, name string) (*Stream, error) {
	stream, err := RequireDeclared(c.fetch(ctx, name))
	if err != nil {
		return nil, err
	}
	return c.rebind(ctx, c.db, stream, everyTable)
}

// A schemaReader is the database, inside a transaction or outside.
type schemaReader interface {
	Current(ctx context.Context, t *table.Table) (*table.Table, error)
}

const everyTable = ""

// rebind returns the stream with the named table, or everyTable, bound to its current schema.
// It caches the result unless a later stream is known.
func (c *Catalog) rebind(ctx context.Context, db schemaReader, stream *Stream, only string) (*Stream, error) {
	var rebound []*table.Table // It stays nil while no table has changed.
	for i, t := range stream.Router.Tables {
		if only != everyTable && only != t.Name {
			continue
		}
		current, err := db.Current(ctx, t)
		if err != nil && stream.Shared != nil {
			return nil, fmt.Errorf("table %s: %w", t.Name, err)
		}
		if err != nil {
			return nil, err
		}
		if current == t {
			continue
		}
		if rebound == nil {
			rebound = slices.Clone(stream.Router.Tables)
		}
		rebound[i] = current
	}
	if rebound == nil {
		return stream, nil
	}

	next, err := stream.withTables(rebound)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cachedOrWithdrawn(stream.Name) == stream {
		c.replace(stream.Name, next)
	}
	return next, nil
}

// Recheck returns a later version of a stream, or nil if there is none. It is for a write that the stream refuses,
// which may fit a change made through another server. It asks the database at most once in recheckInterval.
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

// claimRecheck reports whether the caller is the one to ask the database now. It keeps other callers out for
// lookupTimeout, which Recheck shortens only after an answer. So a database that is down is seldom asked.
func (s *Stream) claimRecheck() bool {
	due := s.nextRecheck.Load()
	now := time.Now()
	return now.UnixNano() >= due && s.nextRecheck.CompareAndSwap(due, now.Add(lookupTimeout).UnixNano())
}
