package sqlite

import (
	"encoding/hex"
	"math"
	"strings"
	"time"

	"github.com/google/uuid"

	"mergeq/table"
)

// SQLite has no types for times, dates and UUIDs, so each application picks a spelling.
// This file writes and reads values in a spelling that is known.

const (
	uuidBytes       = 16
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

// encodeSpelled returns a present value as it is stored.
func encodeSpelled(s table.Spelling, v table.Value) any {
	if s.Type == table.UUID {
		return encodeUUID(s, v.S)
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
	return formatTime(s, time.UnixMicro(micros))
}

func encodeUUID(s table.Spelling, id string) any {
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

func formatTime(s table.Spelling, t time.Time) string {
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
// It reports false for a number that is neither.
func readEpoch(f *table.Field, n, unit int64) (table.Value, bool) {
	const firstSecond, lastSecond = -62135596800, 253402300799 // The years 1 to 9999.
	seconds := n / (microsPerSecond / unit)
	if seconds < firstSecond || seconds > lastSecond {
		return table.Value{}, false
	}
	if f.Type == table.Date {
		isMidnight := (n*unit)%microsPerDay == 0
		return table.N(n * unit / microsPerDay), isMidnight
	}
	return table.N(n * unit), true
}
