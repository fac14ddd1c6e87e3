package sqlite

import (
	"context"
	"errors"
	"sync"

	"mergeq/table"
)

// A samplePoint names a table's rows as one connection sees them, until another connection commits.
// SQLite's data_version counts those commits, and means nothing on any other connection.
type samplePoint struct {
	table       *table.Table
	connection  any
	dataVersion int64
}

func (s *session) samplePoint(ctx context.Context, t *table.Table) (samplePoint, error) {
	point := samplePoint{table: t}
	err := s.QueryRowContext(context.WithoutCancel(ctx), "PRAGMA data_version").Scan(&point.dataVersion)
	return point, errors.Join(err, s.Raw(func(connection any) error {
		point.connection = connection
		return nil
	}))
}

// maxSamplePoints bounds a sampleCache, which is emptied when it is full.
const maxSamplePoints = 256

// A sampleCache holds the points at which a sample showed nothing new. A sample costs more than
// a small update or the read of a row, so it is not taken twice. The zero value is ready to use.
type sampleCache struct {
	mu     sync.Mutex
	points map[samplePoint]bool
}

func (c *sampleCache) has(point samplePoint) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.points[point]
}

func (c *sampleCache) add(point samplePoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.points == nil || len(c.points) >= maxSamplePoints {
		c.points = map[samplePoint]bool{}
	}
	c.points[point] = true
}
