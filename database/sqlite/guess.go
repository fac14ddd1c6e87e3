package sqlite

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"mergeq/table"
)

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
	switch t.Columns[index].Epoch {
	case "s":
		g.preferred = append(g.preferred, table.Spelling{Type: c.Type, Unit: microsPerSecond})
	case "ms":
		g.preferred = append(g.preferred, table.Spelling{Type: c.Type, Unit: 1000})
	}
	return g
}

// add takes a stored value into account. One that is not of the column's type at all says nothing.
func (g *guess) add(stored any) {
	switch v := stored.(type) {
	case string:
		g.addText(v)
	case []byte:
		if g.column.Type == table.UUID && len(v) == uuidBytes {
			g.narrow(stored, uuidSpellings, func(s table.Spelling) bool { return s.Blob })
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

	// Read as seconds, a number this large is after 2286 or before 1653. Milliseconds near 1970
	// are likelier, so seconds go to the end of the candidates, unless the column prefers them.
	const farSeconds = 10_000_000_000
	if len(g.candidates) < 2 || max(n, -n) < farSeconds {
		return
	}
	best := g.candidates[0]
	if best.Unit == microsPerSecond && !slices.Contains(g.preferred, best) {
		g.candidates = append(g.candidates[1:], best)
	}
}

// epochText matches a time since 1970 that is stored as text.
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
		g.narrow(text, uuidSpellings, func(s table.Spelling) bool { return encodeUUID(s, value.S) == text })
		return
	}
	g.addTime(text)
}

func (g *guess) addTime(text string) {
	c := g.column
	parsed, err := table.ParseTime(text)
	if err != nil {
		return
	}
	if c.IsKey && parsed.Nanosecond()%1000 != 0 {
		g.refuse(fmt.Sprintf("holds %q, which is finer than the microseconds that a key can have", text))
		return
	}
	possible := func() []table.Spelling { return textSpellings(c.Type, text, parsed) }
	g.narrow(text, possible, func(s table.Spelling) bool {
		// Local times change their offset twice a year, which matters only to finding a key.
		if !c.IsKey && hasOffset(s) {
			_, s.Offset = parsed.Zone()
			s.Zone = parsed.Format("-07:00")
		}
		return s.Unit == 0 && formatTime(s, parsed) == text
	})
}

// localMidnight matches a date that is stored with the offset of a time zone.
var localMidnight = regexp.MustCompile(`^\d{4}-\d\d-\d\d[ T]00:00:00(?:\.0+)? ?[+-]\d\d`)

// isUnreadableTime reports whether text that a column cannot read is a time or date all the same.
// A write in the default spelling would not belong among such values, and would miss such a key.
func isUnreadableTime(c *table.Column, text string) bool {
	switch c.Type {
	case table.Timestamp:
		return epochText.MatchString(text) || (c.IsKey && timeText.MatchString(text))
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

// narrow keeps the candidates that fit a value. For the first value, possible lists them.
func (g *guess) narrow(stored any, possible func() []table.Spelling, fits func(table.Spelling) bool) {
	isFirst := g.first == nil
	if isFirst {
		g.first = stored
		g.candidates = slices.Concat(g.preferred, possible())
	}
	g.candidates = slices.DeleteFunc(g.candidates, func(s table.Spelling) bool { return !fits(s) })
	if len(g.candidates) > 0 {
		return
	}
	if isFirst {
		g.refuse(fmt.Sprintf("holds %s, a spelling that mergeq cannot write", show(stored)))
	} else {
		g.refuse(fmt.Sprintf("mixes spellings, such as %s and %s", show(g.first), show(stored)))
	}
}

func (g *guess) refuse(reason string) {
	g.problem = fmt.Sprintf("column %q %s: give its values one usual spelling with an UPDATE", g.column.Name, reason)
	if !g.column.IsKey {
		g.problem += ", or leave the column out of the definition"
	}
}

// show quotes a stored value for a message.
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

// applyTo returns the shape with the column's spelling, as a copy if that is new.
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
	f.Spelling = spelling
	f.Tick = tick(spelling)
	return shape
}

// fitsEpoch reports whether a number is a plausible time in a unit. It is not if a coarser unit would make it a time
// between 2001 and 2096. That is how a value in seconds is noticed in a column of milliseconds.
func fitsEpoch(f *table.Field, n, unit int64) bool {
	for coarser := unit * 1000; coarser <= microsPerSecond; coarser *= 1000 {
		seconds := n / (microsPerSecond / coarser)
		if seconds >= 1e9 && seconds < 4e9 {
			return false
		}
	}
	_, ok := readEpoch(f, n, unit)
	return ok
}

// epochSpellings lists the units of a time that is stored as a number, the coarsest first.
func epochSpellings(t table.Type) []table.Spelling {
	return []table.Spelling{{Type: t, Unit: microsPerSecond}, {Type: t, Unit: 1000}, {Type: t, Unit: 1}}
}

func uuidSpellings() []table.Spelling {
	return []table.Spelling{
		{Type: table.UUID},
		{Type: table.UUID, Upper: true},
		{Type: table.UUID, Unhyphenated: true},
		{Type: table.UUID, Unhyphenated: true, Upper: true},
		{Type: table.UUID, Blob: true},
	}
}

// fractions are the ways to write a part of a second, the likeliest first.
var fractions = []struct {
	layout string
	// optional is set if a whole second has no fraction at all.
	optional bool
}{
	{".000000", true}, // Django, Rails
	{".000", false},   // JavaScript
	{".000", true},
	{".000000", false},    // SQLAlchemy
	{".999999999", false}, // GORM and Entity Framework, which drop trailing zeros
	{".0000000", false},
	{".000000000", false},
}

// timeText finds the separator and the zone of a time.
var timeText = regexp.MustCompile(`^\d{4}-\d\d-\d\d([ T])\d\d:\d\d(?::\d\d(?:\.\d+)?)?(.*)$`)

// textSpellings lists the spellings that have the separator and zone of a stored time.
func textSpellings(t table.Type, text string, parsed time.Time) []table.Spelling {
	// A date alone does not show how to write a time of day, so that takes the default.
	// Either of the two may then be the first value that is seen.
	bareDates := spellingOf(&table.Field{Type: t})
	bareDates.BareMidnight = true
	match := timeText.FindStringSubmatch(text)
	if match == nil {
		return []table.Spelling{bareDates}
	}
	_, offset := parsed.Zone()
	seconds := time.DateOnly + match[1] + time.TimeOnly
	var spellings []table.Spelling
	for _, fraction := range fractions {
		s := table.Spelling{Type: t, Layout: seconds + fraction.layout, Zone: match[2], Offset: offset}
		if fraction.optional {
			s.ShortLayout = seconds
		}
		spellings = append(spellings, s)
	}
	return append(spellings, bareDates)
}
