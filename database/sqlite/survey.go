package sqlite

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"sync"

	"mergeq/database/standardsql"
	"mergeq/table"
)

// This file learns each column's spelling from its rows. Survey reads them all when a table is
// declared. Sample reads a few before each batch and each read, to notice what has changed since.

const (
	// sampleRows is how far a sample looks from each end of a table, and sampleValues how many values it takes there.
	sampleRows   = 1000
	sampleValues = 16
)

// Survey implements backend.Surveyor.
func (s *session) Survey(ctx context.Context, t *table.Table) (*table.Shape, error) {
	if err := s.checkFeatures(ctx, t); err != nil {
		return nil, err
	}
	shape := t.Shape
	for i := range t.Open {
		c := &t.Open[i]
		if !isSpelled(c.Type) {
			continue
		}
		guess := newGuess(t, i)
		if err := s.observe(ctx, surveyQuery(t.Shape, c.Name), guess); err != nil {
			return nil, err
		}
		if guess.problem != "" && !c.Generated {
			return nil, table.Unfit("%s", guess.problem)
		}
		shape = guess.applyTo(shape)
	}
	return shape, nil
}

// Sample implements backend.Surveyor.
func (s *session) Sample(ctx context.Context, t *table.Table, all bool) (*table.Shape, error) {
	var columns []int
	for i := range t.Open {
		c := &t.Open[i]
		wanted := all || c.IsKey || !hasSpelling(&c.Field)
		if wanted && isSpelled(c.Type) {
			columns = append(columns, i)
		}
	}
	if len(columns) == 0 {
		return t.Shape, nil
	}
	if all || (s.writing && s.mayStoreOtherSpellings(t, columns)) {
		return s.sampleColumns(ctx, t, columns)
	}
	return s.sampleUnlessCached(ctx, t, columns)
}

// sampleUnlessCached skips the sample if no other connection has committed since one that showed nothing new.
func (s *session) sampleUnlessCached(ctx context.Context, t *table.Table, columns []int) (*table.Shape, error) {
	point, err := s.samplePoint(ctx, t)
	if err != nil {
		return nil, err
	}
	if s.engine.samples.has(point) {
		return t.Shape, nil
	}
	shape, err := s.sampleColumns(ctx, t, columns)
	if err != nil {
		return nil, err
	}
	if shape == t.Shape {
		s.engine.samples.add(point)
	}
	return shape, nil
}

// mayStoreOtherSpellings reports whether mergeq's own statements can fill some columns with values
// in another spelling, by a trigger or a default. It is for a session that writes.
func (s *session) mayStoreOtherSpellings(t *table.Table, columns []int) bool {
	isComputed := func(i int) bool { return t.Open[i].Default != "" || t.Open[i].Generated }
	return len(s.engine.schema.triggers) > 0 || slices.ContainsFunc(columns, isComputed)
}

func (s *session) sampleColumns(ctx context.Context, t *table.Table, columns []int) (*table.Shape, error) {
	shape := t.Shape
	for _, i := range columns {
		c := &t.Open[i]
		guess := newGuess(t, i)
		if err := s.observe(ctx, sampleQuery(t.Shape, c.Name), guess); err != nil {
			return nil, err
		}
		// Whole seconds fit many spellings, so the ends of a table can agree on a new one while its middle has the old.
		if guess.changesFraction() {
			if err := s.observe(ctx, fractionQuery(t.Shape, c.Name), guess); err != nil {
				return nil, err
			}
		}
		// A write could miss its row and make a second one. Reads go on, so that the rows can be seen.
		if guess.problem != "" && c.IsKey && s.writing {
			return nil, fmt.Errorf("%w: %s", table.ErrSchemaChanged, guess.problem)
		}
		shape = guess.applyTo(shape)
	}
	return shape, nil
}

// surveyQuery selects all of a column's values. Here and below, a plus keeps the driver from converting them.
func surveyQuery(shape *table.Shape, column string) string {
	return fmt.Sprintf("SELECT +t.%[1]s FROM %[2]s t WHERE t.%[1]s IS NOT NULL", standardsql.Quote(column), shape.QuotedName)
}

// sampleQuery selects some of a column's values from the oldest rows and from the newest.
func sampleQuery(shape *table.Shape, column string) string {
	order := "_rowid_"
	if shape.WithoutRowID {
		order = standardsql.Quote(shape.PrimaryKey[0])
	}
	end := func(direction string) string {
		rows := fmt.Sprintf("SELECT +t.%s AS v FROM %s t ORDER BY t.%s %s LIMIT %d",
			standardsql.Quote(column), shape.QuotedName, order, direction, sampleRows)
		return fmt.Sprintf("SELECT * FROM (SELECT v FROM (%s) WHERE v IS NOT NULL LIMIT %d)", rows, sampleValues)
	}
	return end("ASC") + " UNION ALL " + end("DESC")
}

// fractionQuery selects some of a column's times that have a fraction of a second, wherever they are.
// It may read the whole table.
func fractionQuery(shape *table.Shape, column string) string {
	return fmt.Sprintf("SELECT +t.%[1]s FROM %[2]s t WHERE instr(t.%[1]s, '.') LIMIT %[3]d",
		standardsql.Quote(column), shape.QuotedName, sampleRows)
}

// observe shows the values that a query selects to a guess, until that has a problem.
func (s *session) observe(ctx context.Context, sql string, g *guess) error {
	return s.queryRaw(ctx, sql, nil, func(values []driver.Value) bool {
		g.add(values[0])
		return g.problem == ""
	})
}

// A samplePoint names a table's rows as one connection sees them, until another connection commits.
// SQLite's data_version counts those commits, and means nothing on any other connection.
type samplePoint struct {
	table       *table.Table
	connection  any
	dataVersion int64
}

func (s *session) samplePoint(ctx context.Context, t *table.Table) (samplePoint, error) {
	point := samplePoint{table: t}
	if err := s.QueryRowContext(context.WithoutCancel(ctx), "PRAGMA data_version").Scan(&point.dataVersion); err != nil {
		return samplePoint{}, err
	}
	err := s.Raw(func(connection any) error {
		point.connection = connection // It is only compared, never used.
		return nil
	})
	return point, err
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
