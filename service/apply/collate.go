package apply

// The collate stage replaces the provisional keys that decoding gives where only the database knows which texts are
// equal (see table.Collation). All that follows can then compare keys as bytes. It runs on the job's own goroutine,
// so a transaction asks on the connection that it has, at most once for each chunk and column.
//
// Memory: a key for each such write of one chunk, which counts among the chunk's bytes. Nothing outlives the chunk.

import (
	"context"

	"mergeq/table"
)

// A Collator says which texts a collation holds equal.
type Collator interface {
	// CollationKeys is a table.CollateFunc.
	CollationKeys(ctx context.Context, collation string, texts []string) ([]string, error)
}

// collateChunk gives a chunk's writes their canonical keys in each table that the job writes to.
func collateChunk(ctx context.Context, collator Collator, job *Job, c *chunk) error {
	for index, t := range c.router.Tables {
		if !t.HasCollatedKey() || !job.writesTo(t) {
			continue
		}
		if err := collateTable(ctx, collator, job, c, index); err != nil {
			return err
		}
	}
	return nil
}

// collateTable is collateChunk for the table at an index of the chunk's router.
func collateTable(ctx context.Context, collator Collator, job *Job, c *chunk, index int) error {
	t := c.router.Tables[index]
	var writes []*write
	var parts []*table.Write
	for i := range c.writes {
		w := &c.writes[i]
		if !w.matched || w.invalid != nil {
			continue // It may lack a key, and will reach no row.
		}
		if part := &w.Writes[index]; part.Matched() && t.NeedsCollating(part) {
			writes = append(writes, w)
			parts = append(parts, part)
		}
	}
	if len(parts) == 0 {
		return nil
	}
	if err := t.CollateKeys(ctx, collator.CollationKeys, parts); err != nil {
		return err
	}
	for i, part := range parts {
		c.bytes += len(part.Key)
		if job.OnlyKey != "" {
			writes[i].otherRow = part.Key != job.OnlyKey // Routing went by the provisional key.
		}
	}
	return nil
}
