package sqlite

import (
	"encoding/hex"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/google/uuid"

	"mergeq/table"
)

// SQLite has no types for times, dates and UUIDs, so each application picks a spelling.
// This file writes a value in a spelling, and lists those that a stored value may be in.

const (
	microsPerSecond = 1_000_000
	microsPerDay    = 24 * 60 * 60 * microsPerSecond
)

// isSpelled reports whether a type has several spellings.
func isSpelled(t table.Type) bool { return t == table.Timestamp || t == table.Date || t == table.UUID }

// hasSpelling reports whether a field's spelling has been learned.
func hasSpelling(f *table.Field) bool { return f.Spelling.Type == f.Type }

// spellingOf returns the field's spelling, or the default if none is known.
func spellingOf(f *table.Field) table.Spelling {
	switch {
	case hasSpelling(f):
		return f.Spelling
	case f.Type == table.UUID:
		return table.Spelling{Type: f.Type, Blob: strings.EqualFold(f.SQL, "BLOB")}
	case f.Type == table.Date:
		return table.Spelling{Type: f.Type, Layout: time.DateOnly}
	default:
		// This is the spelling of SQLite's own date functions, and it sorts as time does.
		return table.Spelling{Type: f.Type, Layout: time.DateTime + ".000000", ShortLayout: time.DateTime}
	}
}

// spell returns a present value as it is stored.
func spell(s table.Spelling, v table.Value) any {
	if s.Type == table.UUID {
		return spellUUID(s, v.S)
	}
	if v.N == math.MaxInt64 || v.N == math.MinInt64 {
		infinite := table.Field{Type: s.Type}
		return infinite.Format(v)
	}
	micros := v.N
	if s.Type == table.Date {
		micros *= microsPerDay
	}
	if s.Unit != 0 {
		return micros / s.Unit
	}
	return spellTime(s, time.UnixMicro(micros))
}

func spellUUID(s table.Spelling, id string) any {
	var text string
	switch {
	case s.Blob:
		return []byte(id)
	case s.Unhyphenated:
		text = hex.EncodeToString([]byte(id))
	default:
		text = uuid.UUID([]byte(id)).String()
	}
	if s.Upper {
		return strings.ToUpper(text)
	}
	return text
}

func spellTime(s table.Spelling, t time.Time) string {
	layout := s.Layout
	if s.ShortLayout != "" && t.Nanosecond() == 0 {
		layout = s.ShortLayout
	}
	if s.BareMidnight && t.UnixMicro()%microsPerDay == 0 {
		layout = time.DateOnly
	}
	return t.UTC().Add(time.Duration(s.Offset)*time.Second).Format(layout) + s.Zone
}

// tick returns the resolution of a spelling in microseconds, or 0 if it keeps them all.
func tick(s table.Spelling) int64 {
	switch {
	case s.Unit > 1:
		return s.Unit
	case strings.HasSuffix(s.Layout, ".000"):
		return 1000
	default:
		return 0
	}
}

// readEpoch reads a time or date that is stored as a number of units since 1970.
func readEpoch(f *table.Field, n, unit int64) (table.Value, bool) {
	const firstSecond, lastSecond = -62135596800, 253402300799 // The years 1 to 9999.
	seconds := n / (microsPerSecond / unit)
	if seconds < firstSecond || seconds > lastSecond {
		return table.Value{}, false
	}
	if f.Type == table.Date {
		return table.N(n * unit / microsPerDay), n*unit%microsPerDay == 0
	}
	return table.N(n * unit), true
}

// fitsEpoch reports whether a number is plausible in a unit. It is not if it would be a time
// of 2001 to 2096 in a coarser one, which tells seconds among milliseconds.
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

var uuidSpellings = []table.Spelling{
	{Type: table.UUID},
	{Type: table.UUID, Upper: true},
	{Type: table.UUID, Unhyphenated: true},
	{Type: table.UUID, Unhyphenated: true, Upper: true},
	{Type: table.UUID, Blob: true},
}

// fractions are the ways to write a part of a second, the likeliest first.
var fractions = []struct {
	layout   string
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
