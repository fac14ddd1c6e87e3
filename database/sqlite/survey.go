package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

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
		sql := fmt.Sprintf("SELECT +t.%[1]s FROM %[2]s t WHERE t.%[1]s IS NOT NULL", standardsql.Quote(c.Name), t.Shape.QuotedName)
		if err := s.observe(ctx, sql, guess); err != nil {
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
		if isSpelled(c.Type) && (all || c.IsKey || !hasSpelling(&c.Field)) {
			columns = append(columns, i)
		}
	}
	if len(columns) == 0 {
		return t.Shape, nil
	}
	if all || s.writing && s.mayStoreOtherSpellings(t, columns) {
		return s.sampleColumns(ctx, t, columns)
	}
	point, err := s.samplePoint(ctx, t)
	if err != nil {
		return nil, err
	}
	if s.engine.samples.has(point) {
		return t.Shape, nil
	}
	shape, err := s.sampleColumns(ctx, t, columns)
	if err == nil && shape == t.Shape {
		s.engine.samples.add(point)
	}
	return shape, err
}

// mayStoreOtherSpellings reports whether mergeq's own statements can fill some columns with values
// that it did not spell, by a trigger or a default. It is for a session that writes.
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

// sampleQuery selects some of a column's values from the oldest rows and from the newest.
func sampleQuery(shape *table.Shape, column string) string {
	order := "_rowid_"
	if shape.WithoutRowID {
		order = standardsql.Quote(shape.PrimaryKey[0])
	}
	end := func(direction string) string {
		rows := fmt.Sprintf("SELECT +t.%s AS v FROM %s t ORDER BY t.%s %s LIMIT %d", standardsql.Quote(column), shape.QuotedName, order, direction, sampleRows)
		return fmt.Sprintf("SELECT * FROM (SELECT v FROM (%s) WHERE v IS NOT NULL LIMIT %d)", rows, sampleValues)
	}
	return end("ASC") + " UNION ALL " + end("DESC")
}

// fractionQuery selects some of a column's times that have a fraction of a second, wherever they are.
// It may read the whole table.
func fractionQuery(shape *table.Shape, column string) string {
	return fmt.Sprintf("SELECT +t.%[1]s FROM %[2]s t WHERE instr(t.%[1]s, '.') LIMIT %[3]d", standardsql.Quote(column), shape.QuotedName, sampleRows)
}

// observe shows the values that a query selects to a guess, until that has a problem.
func (s *session) observe(ctx context.Context, sql string, g *guess) error {
	return classify(s.Raw(func(conn any) error {
		prepared, err := conn.(driver.Conn).Prepare(sql)
		if err != nil {
			return err
		}
		err = query(prepared, nil, func(values []driver.Value) bool {
			g.add(values[0])
			return g.problem == "" && ctx.Err() == nil
		})
		return errors.Join(err, ctx.Err(), prepared.Close())
	}))
}

// A guess narrows down a column's spelling to those that give back every stored value seen.
type guess struct {
	column *table.Column
	// preferred spellings win where the values allow several.
	preferred []table.Spelling
	// candidates is empty until a value of the column's type is seen. first is that value.
	candidates []table.Spelling
	first      any
	// problem says why the column has no one spelling, and what to do about it.
	problem string
}

func newGuess(t *table.Table, index int) *guess {
	c := &t.Open[index]
	g := &guess{column: c, preferred: []table.Spelling{spellingOf(&c.Field)}}
	unit := map[string]int64{"s": microsPerSecond, "ms": 1000}[t.Columns[index].Epoch]
	if unit != 0 {
		g.preferred = append(g.preferred, table.Spelling{Type: c.Type, Unit: unit})
	}
	return g
}

// add takes a stored value into account. One that is not of the column's type at all says nothing.
func (g *guess) add(stored any) {
	switch v := stored.(type) {
	case string:
		g.addText(v)
	case []byte:
		if g.column.Type == table.UUID && len(v) == 16 {
			g.narrow(stored, func() []table.Spelling { return uuidSpellings }, func(s table.Spelling) bool { return s.Blob })
		}
	case int64:
		if g.column.Type != table.UUID {
			g.addEpoch(v)
		}
	case float64:
		if g.column.Type != table.UUID {
			g.refuse(fmt.Sprintf("holds %v, a spelling that mergeq cannot write", v))
		}
	}
}

func (g *guess) addEpoch(n int64) {
	fits := func(s table.Spelling) bool { return s.Unit != 0 && fitsEpoch(&g.column.Field, n, s.Unit) }
	g.narrow(n, func() []table.Spelling { return epochSpellings(g.column.Type) }, fits)

	// As seconds this is after 2286 or before 1653, so milliseconds near 1970 are likelier while they fit.
	const farSeconds = 10_000_000_000
	if len(g.candidates) < 2 || max(n, -n) < farSeconds {
		return
	}
	if best := g.candidates[0]; best.Unit == microsPerSecond && !slices.Contains(g.preferred, best) {
		g.candidates = append(g.candidates[1:], best)
	}
}

var epochText = regexp.MustCompile(`^\d{10,19}$`)

func (g *guess) addText(text string) {
	c := g.column
	value := c.Stored(text)
	if value.State != table.Present {
		if isUnreadableTime(c, text) {
			g.refuse(fmt.Sprintf("holds %.60q, a spelling that mergeq cannot write", text))
		}
		return
	}
	if c.Type == table.UUID {
		g.narrow(text, func() []table.Spelling { return uuidSpellings }, func(s table.Spelling) bool { return spellUUID(s, value.S) == text })
		return
	}
	parsed, err := table.ParseTime(text)
	if err != nil {
		return
	}
	if c.IsKey && parsed.Nanosecond()%1000 != 0 {
		g.refuse(fmt.Sprintf("holds %q, which is finer than the microseconds that a key can have", text))
		return
	}
	g.narrow(text, func() []table.Spelling { return textSpellings(c.Type, text, parsed) }, func(s table.Spelling) bool {
		// Local times change their offset twice a year, which matters only to finding a key.
		if !c.IsKey && hasOffset(s) {
			_, s.Offset = parsed.Zone()
			s.Zone = parsed.Format("-07:00")
		}
		return s.Unit == 0 && spellTime(s, parsed) == text
	})
}

// localMidnight matches a date that is stored with the offset of a time zone.
var localMidnight = regexp.MustCompile(`^\d{4}-\d\d-\d\d[ T]00:00:00(?:\.0+)? ?[+-]\d\d`)

// isUnreadableTime reports whether text that a column cannot read is a time or date all the same.
// A write in the default spelling would not belong among such values, and would miss such a key.
func isUnreadableTime(c *table.Column, text string) bool {
	switch c.Type {
	case table.Timestamp:
		return epochText.MatchString(text) || c.IsKey && timeText.MatchString(text)
	case table.Date:
		return localMidnight.MatchString(text)
	default:
		return false
	}
}

// hasOffset reports whether a spelling's zone is like "+02:00".
func hasOffset(s table.Spelling) bool {
	return len(s.Zone) == len("+00:00") && strings.IndexByte(s.Zone, ':') == 3
}

// narrow keeps the candidates that fit a value. The first value brings them.
func (g *guess) narrow(stored any, possible func() []table.Spelling, fits func(table.Spelling) bool) {
	isFirst := g.first == nil
	if isFirst {
		g.first = stored
		g.candidates = slices.Concat(g.preferred, possible())
	}
	g.candidates = slices.DeleteFunc(g.candidates, func(s table.Spelling) bool { return !fits(s) })
	switch {
	case len(g.candidates) > 0:
	case isFirst:
		g.refuse(fmt.Sprintf("holds %s, a spelling that mergeq cannot write", show(stored)))
	default:
		g.refuse(fmt.Sprintf("mixes spellings, such as %s and %s", show(g.first), show(stored)))
	}
}

func (g *guess) refuse(reason string) {
	g.problem = fmt.Sprintf("column %q %s: give its values one usual spelling with an UPDATE", g.column.Name, reason)
	if !g.column.IsKey {
		g.problem += ", or leave the column out of the definition"
	}
}

func show(stored any) string {
	switch v := stored.(type) {
	case string:
		return fmt.Sprintf("%q", v)
	case []byte:
		return fmt.Sprintf("x'%x'", v)
	default:
		return fmt.Sprint(v)
	}
}

// changesFraction reports whether the values would give a time column another layout than it is known to have.
func (g *guess) changesFraction() bool {
	known := g.column.Spelling
	return g.problem == "" && len(g.candidates) > 0 && known.Layout != "" && g.candidates[0].Layout != known.Layout
}

// applyTo returns the shape with the column's spelling, as a copy if that is news.
func (g *guess) applyTo(shape *table.Shape) *table.Shape {
	if g.problem != "" || len(g.candidates) == 0 {
		return shape
	}
	spelling := g.candidates[0]
	if spelling == g.column.Spelling {
		return shape
	}
	shape = shape.Clone()
	f := shape.Field(g.column.Name)
	f.Spelling, f.Tick = spelling, tick(spelling)
	return shape
}
