package table

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/apd/v3"
)

const secondsPerDay = 24 * 60 * 60

var (
	// minTime and maxTime are the ends of the years 1 to 9999, in Unix microseconds.
	minTime = time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	maxTime = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro() - 1

	errNotTime   = errors.New(`is not a time such as "2024-03-10T08:00:00Z"; to send numbers, give the column an "epoch"`)
	errNotDate   = errors.New(`is not a date such as "2024-03-10"`)
	errTimeRange = errors.New("is outside the years 1 to 9999")

	timeLayouts = []string{
		"2006-01-02T15:04:05", time.RFC3339, "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05Z0700",
		"2006-01-02T15:04:05Z07:00:00", "2006-01-02T15:04", "2006-01-02T15:04Z07:00", time.DateOnly,
	}
	// sqlToRFC3339 removes the spaces that SQL puts before the time of day and before the zone.
	sqlToRFC3339 = strings.NewReplacer(" UTC", "Z", " +", "+", " -", "-", " Z", "Z", " ", "T")
)

// ParseTime reads RFC 3339 and the forms of it that SQL uses. A time without a zone is UTC.
func ParseTime(text string) (time.Time, error) {
	if t, err := time.ParseInLocation(time.RFC3339, text, time.UTC); err == nil {
		return t, nil
	}
	text = sqlToRFC3339.Replace(strings.ToUpper(text))
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, text, time.UTC); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errNotTime
}

func (f *Field) parseTimestamp(text string) (Value, error) {
	t, err := ParseTime(text)
	if err != nil {
		return f.parseInfinity(text, err)
	}
	rounded := t.Add(time.Microsecond / 2).UnixMicro()
	return f.fitTimestamp(rounded)
}

// parseInfinity reads the times before and after all others. For other text it returns notFinite.
func (f *Field) parseInfinity(text string, notFinite error) (Value, error) {
	switch {
	case !strings.EqualFold(strings.TrimPrefix(text, "-"), "infinity"):
		return Value{}, notFinite
	case !f.HoldsInfinity:
		return Value{}, errors.New("is an infinite time, which only PostgreSQL can store")
	case text[0] == '-':
		return N(math.MinInt64), nil
	default:
		return N(math.MaxInt64), nil
	}
}

// CheckEpoch refuses text for an epoch column that is both a number and a date, as 20240325 is.
// Ten digits pass, though they could end in an hour: every count of seconds from 2001 to 2286 has ten.
func CheckEpoch(text string) error {
	if !strings.HasPrefix(text, "19") && !strings.HasPrefix(text, "20") {
		return nil
	}
	digits := strings.TrimSuffix(text, ".0") // pandas adds this to the integers of a column with gaps.
	for _, layout := range []string{"20060102", "200601021504", "20060102150405"} {
		if len(digits) != len(layout) {
			continue
		}
		if t, err := time.Parse(layout, digits); err == nil {
			return fmt.Errorf(`could be a date or a count since 1970, as the column has an "epoch": `+
				`write %s for the date, or %se0 for the count`, t.Format(time.RFC3339), digits)
		}
	}
	return nil
}

// epochUnit returns the microseconds in the unit that a column's "epoch" names, or 0 if it names none.
func epochUnit(epoch string) int64 {
	switch epoch {
	case "s":
		return time.Second.Microseconds()
	case "ms":
		return time.Millisecond.Microseconds()
	default:
		return 0
	}
}

// startsLikeDate reports whether text is as long as a date, and has a hyphen after the year. It is
// a cheap way to tell a time from a count since 1970.
func startsLikeDate(text string) bool {
	return len(text) >= len(time.DateOnly) && text[len("2006")] == '-'
}

// parseEpoch reads a number of units, each of so many microseconds, since 1970. Other text is read as a time.
func (f *Field) parseEpoch(text string, unit int64) (Value, error) {
	// Most counts are whole, and need no decimal arithmetic.
	if !startsLikeDate(text) {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && minTime/unit <= n && n <= maxTime/unit {
			return f.fitTimestamp(n * unit)
		}
	}
	var d apd.Decimal
	if parseNumber(&d, text) != nil {
		return f.parseTimestamp(text)
	}
	calc := apd.MakeErrDecimal(&exact)
	calc.Mul(&d, &d, apd.New(unit, 0))
	calc.Quantize(&d, &d, 0)
	micros, err := d.Int64()
	if err != nil || calc.Err() != nil {
		return Value{}, errTimeRange
	}
	return f.fitTimestamp(micros)
}

// fitTimestamp rounds a time to the field's resolution, or returns an error if it is out of range.
func (f *Field) fitTimestamp(micros int64) (Value, error) {
	if micros < minTime || micros > maxTime {
		return Value{}, errTimeRange
	}
	if f.Tick > 1 {
		// Counting from minTime keeps the number positive, so that division rounds the same way before 1970.
		ticks := (micros - minTime + f.Tick/2) / f.Tick
		micros = minTime + ticks*f.Tick
		if micros > maxTime {
			return Value{}, errTimeRange
		}
	}
	if f.Latest != 0 && (micros < f.Earliest || micros > f.Latest) {
		return Value{}, fmt.Errorf("is outside the range of %s, %s to %s", f.SQL, f.formatTime(f.Earliest), f.formatTime(f.Latest))
	}
	return N(micros), nil
}

// parseDate also takes midnight in UTC, which is how many clients write a date.
func (f *Field) parseDate(text string) (Value, error) {
	t, err := time.Parse(time.DateOnly, text)
	if err != nil {
		t, err = ParseTime(text)
	}
	if err != nil || !isMidnightUTC(t) || t.Year() < 1 {
		return f.parseInfinity(text, errNotDate)
	}
	return N(t.Unix() / secondsPerDay), nil
}

func isMidnightUTC(t time.Time) bool {
	_, offset := t.Zone()
	return offset == 0 && t.Unix()%secondsPerDay == 0 && t.Nanosecond() == 0
}

// formatTime writes the N of a timestamp or a date.
func (f *Field) formatTime(n int64) string {
	switch {
	case n == math.MaxInt64:
		return "infinity"
	case n == math.MinInt64:
		return "-infinity"
	case f.Type == Date:
		return time.Unix(n*secondsPerDay, 0).UTC().Format(time.DateOnly)
	default:
		return time.UnixMicro(n).UTC().Format(time.RFC3339Nano)
	}
}
