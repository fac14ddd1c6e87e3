package catalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"mergeq/table"
)

// Refresh picks up what other servers have declared. It also goes back with a restored database.
func (c *Catalog) Refresh(ctx context.Context) error {
	changes, known := c.state()
	generation, err := c.db.Generation(ctx)
	if err != nil || generation == known {
		return err
	}
	entries, err := c.db.Entries(ctx)
	if err != nil {
		return err
	}
	tables, generations := map[string]*Stream{}, map[string]int64{}
	for _, entry := range entries {
		t := c.cachedQueue(entry.Name)
		if t == nil || t.Generation != entry.Generation {
			var bindErr error
			t, bindErr = c.bind(&entry)
			err = errors.Join(err, bindErr)
		}
		generations[entry.Name] = entry.Generation
		if t != nil {
			tables[entry.Name] = t
		}
	}
	c.install(changes, tables, generations)
	return err
}

// state returns the number of changes so far, and the sum of the generations.
func (c *Catalog) state() (changes, generation int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, g := range c.generations {
		generation += g
	}
	return c.changes, generation
}

// install replaces the whole cache, unless it has changed since the new one was read.
func (c *Catalog) install(changes int64, tables map[string]*Stream, generations map[string]int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changes == changes {
		c.tables.Store(&tables)
		c.generations = generations
		c.changes++
	}
}

// Changes returns a number that grows whenever the cache changes.
func (c *Catalog) Changes() int64 {
	changes, _ := c.state()
	return changes
}

// A Copy keeps the catalog outside the database, for a server that starts during an outage.
type Copy interface {
	// LoadCatalog returns nil if nothing was saved.
	LoadCatalog(ctx context.Context) ([]byte, error)
	SaveCatalog(ctx context.Context, data []byte) error
}

type savedTable struct {
	// Generation is for servers of format 1, which share the copy during an upgrade.
	Generation int64 `json:"revision"`
	// Revision is missing from a copy of format 1.
	Revision   uint64           `json:"hash,string"`
	Definition table.Definition `json:"definition"`
	Shape      *table.Shape     `json:"shape"`
}

// Save writes the cache to a Copy.
func (c *Catalog) Save(ctx context.Context, to Copy) error {
	var saved []savedTable
	for _, t := range c.All() {
		saved = append(saved, savedTable{t.Generation, t.Revision, t.Table.Definition, t.Table.Shape})
	}
	data, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	return to.SaveCatalog(ctx, data)
}

// Restore fills the cache from a Copy. Its tables get generation 0, so that the database's replace
// them as soon as it answers. An equal generation would prove nothing: a copy of format 1 has no
// revisions, and a restored database gives the same generations to other definitions.
func (c *Catalog) Restore(ctx context.Context, from Copy) error {
	data, err := from.LoadCatalog(ctx)
	if err != nil {
		return err
	}
	var saved []savedTable
	if data != nil {
		if err := json.Unmarshal(data, &saved); err != nil {
			return fmt.Errorf("read the copy of the catalog: %w", err)
		}
	}
	if len(saved) == 0 {
		return errors.New("no copy of the catalog has been saved")
	}
	tables := map[string]*Stream{}
	for _, s := range saved {
		bound, err := table.Bind(s.Definition, s.Shape)
		if err != nil {
			return fmt.Errorf("read the copy of the catalog: %w", err)
		}
		tables[bound.Name], err = c.newStream(bound, s.Revision)
		if err != nil {
			return fmt.Errorf("read the copy of the catalog: %w", err)
		}
	}
	c.install(c.Changes(), tables, map[string]int64{})
	return nil
}
