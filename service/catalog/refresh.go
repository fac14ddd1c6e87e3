package catalog

import (
	"context"
	"errors"
	"time"
)

const (
	// RefreshInterval is how often each server calls Refresh.
	RefreshInterval = time.Second
	// NoticePeriod is how long it takes until every server that can reach the database knows of a change.
	NoticePeriod = 2 * RefreshInterval
)

// Refresh picks up what other servers have declared. If the database has been restored from a backup, the cache goes
// back to the earlier definitions. A definition that cannot be read is an error, and does not keep the others out.
func (c *Catalog) Refresh(ctx context.Context) error {
	// Any declaration changes the sum of the generations, so one number says whether to read them all.
	changes, cachedSum := c.state()
	storedSum, err := c.db.Generation(ctx)
	if err != nil {
		return err
	}
	if storedSum == cachedSum {
		return nil
	}

	entries, err := c.db.Entries(ctx)
	if err != nil {
		return err
	}
	streams := map[string]*Stream{}
	generations := map[string]int64{}
	var unreadable []error
	for _, entry := range entries {
		generations[entry.Name] = entry.Generation
		stream, err := c.streamOf(&entry)
		if err != nil {
			unreadable = append(unreadable, err)
		} else if stream != nil {
			streams[entry.Name] = stream
		}
	}
	c.replaceAll(changes, streams, generations)
	return errors.Join(unreadable...)
}

// Changes returns a number that grows whenever the cache changes.
func (c *Catalog) Changes() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changes
}

func (c *Catalog) state() (changes, sumOfGenerations int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, generation := range c.generations {
		sumOfGenerations += generation
	}
	return c.changes, sumOfGenerations
}

// replaceAll replaces the whole cache, unless that has changed since the caller got changes from state. The cache may
// then hold something later than what the caller read, so it is left for the next Refresh.
func (c *Catalog) replaceAll(changes int64, streams map[string]*Stream, generations map[string]int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changes == changes {
		c.generations = generations
		c.publish(streams)
	}
}
