package table

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Times in this file are microseconds. An instant counts them since 1970 in UTC, and a wall time is
// what a zone's clocks show at an instant, counted in the same way.
const (
	microsPerHour = int64(time.Hour / time.Microsecond)
	microsPerDay  = 24 * microsPerHour
	microsPerWeek = 7 * microsPerDay
	// firstMonday is 5 January 1970.
	firstMonday = 4 * microsPerDay
)

// A bucketing divides time into periods by the clocks of a zone.
type bucketing struct {
	// length is that of a period on the wall clock, or of the longest one if months is set.
	length int64
	// months is 1 for a month, 12 for a year, and otherwise 0.
	months int
	zone   *time.Location
}

var namedBucketings = map[string]bucketing{
	"minute": {length: microsPerHour / 60},
	"hour":   {length: microsPerHour},
	"day":    {length: microsPerDay},
	"week":   {length: microsPerWeek},
	"month":  {length: 31 * microsPerDay, months: 1},
	"year":   {length: 366 * microsPerDay, months: 12},
}

// parseBucketing reads a column's "bucket" and "time_zone". Its error follows the name of the column.
func parseBucketing(name, zoneName string) (*bucketing, error) {
	b, named := namedBucketings[name]
	if !named {
		length, err := time.ParseDuration(name)
		if err != nil || length <= 0 || length%time.Millisecond != 0 || 24*time.Hour%length != 0 {
			return nil, fmt.Errorf(`cannot have the bucket %.80q: it is "minute", "hour", "day", "week", "month", "year", `+
				`or a duration that divides a day, such as "5m"`, name)
		}
		b.length = length.Microseconds()
	}
	var err error
	if b.zone, err = loadZone(zoneName); err != nil {
		return nil, fmt.Errorf(`cannot have the time_zone %.80q: it is a zone name such as "Europe/Paris"`, zoneName)
	}
	return &b, nil
}

// loadZone refuses "Local", because it could mean another zone on each server.
func loadZone(name string) (*time.Location, error) {
	if name == "Local" {
		return nil, errors.New("the local zone has no name")
	}
	return time.LoadLocation(name)
}

// longest returns the most time that one period can last, which includes an hour of daylight saving.
func (b *bucketing) longest() time.Duration {
	length := time.Duration(b.length) * time.Microsecond
	if b.zone != time.UTC {
		length += time.Hour
	}
	return length
}

// A span is the half-open interval [start, end).
type span struct{ start, end int64 }

func (s span) contains(instant int64) bool { return s.start <= instant && instant < s.end }

// A period is one bucket.
type period struct {
	span
	// date is the local date of the start, in days since 1970.
	date int64
	// reusable holds instants that are known to be in this period, so that a decoder need not compute it again for them.
	// It is the whole period, unless the zone's offset changes during it.
	reusable span
}

// periodAt returns the period that an instant is in.
//
// A period of a day or more starts when the clocks first reach its date. A shorter one starts each time that
// they show its start, so the hour that daylight saving repeats is two periods. If the clocks
// skip the start of a period, it starts when they jump.
//
// A period ends after the last instant that belongs to it. If the clocks go back into one that they had
// left, it goes on, so its span also covers the instants of other periods that came in between.
func (b *bucketing) periodAt(instant int64) period {
	offset, steady := b.offsetAt(instant)
	wall := b.wallSpan(instant + offset)
	p := period{span: span{wall.start - offset, wall.end - offset}, date: floorDiv(wall.start, microsPerDay)}
	p.reusable = span{max(p.start, steady.start), min(p.end, steady.end)}

	if b.length >= microsPerDay {
		p.span = span{b.firstInstant(wall.start), b.firstInstant(wall.end)}
		return p
	}
	if p.start < steady.start {
		p.start = b.firstInstant(wall.start)
	}
	p.end = min(p.end, steady.end)
	// If the clocks' next change lands inside the period, it goes on from there.
	if steady.end != math.MaxInt64 {
		nextOffset, _ := b.offsetAt(steady.end)
		if landing := steady.end + nextOffset; wall.start < landing && landing < wall.end {
			p.end = wall.end - nextOffset
		}
	}
	return p
}

// wallSpan returns the wall times of the period that a wall time is in.
func (b *bucketing) wallSpan(wall int64) span {
	if b.months == 0 {
		// Every length but the week's divides a day, so counting from a Monday suits them all.
		start := firstMonday + floorDiv(wall-firstMonday, b.length)*b.length
		return span{start, start + b.length}
	}
	year, month, _ := time.UnixMicro(wall).UTC().Date()
	month -= (month - time.January) % time.Month(b.months)
	start := time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
	return span{start.UnixMicro(), start.AddDate(0, b.months, 0).UnixMicro()}
}

// firstInstant returns the first instant at which the clocks show a wall time, or a later one.
// time.Date does not say which it picks when they skip the time, or show it twice.
func (b *bucketing) firstInstant(wall int64) int64 {
	instant := wall - microsPerDay // No zone is a day ahead of UTC.
	for {
		offset, steady := b.offsetAt(instant)
		if wall-offset < steady.end {
			return max(wall-offset, instant)
		}
		instant = steady.end
	}
}

// offsetAt returns how far the zone is ahead of UTC at an instant, and a span around the instant in which that holds.
func (b *bucketing) offsetAt(instant int64) (int64, span) {
	local := time.UnixMicro(instant).In(b.zone)
	_, seconds := local.Zone()
	start, end := local.ZoneBounds()
	steady := span{math.MinInt64, math.MaxInt64}
	if !start.IsZero() {
		steady.start = start.UnixMicro()
	}
	if !end.IsZero() {
		steady.end = end.UnixMicro()
	}
	if steady.end <= instant {
		// Where a zone goes on by rule, ZoneBounds ends each year after 365 days, which leaves out the last day of a leap year.
		steady.end += microsPerDay
	}
	return int64(seconds) * time.Second.Microseconds(), steady
}

// floorDiv divides by a positive number, and rounds down even before 1970.
func floorDiv(n, divisor int64) int64 {
	if n%divisor < 0 {
		return n/divisor - 1
	}
	return n / divisor
}
