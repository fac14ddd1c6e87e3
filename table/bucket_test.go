package table

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPeriods(t *testing.T) {
	micros := func(text string) int64 {
		parsed, err := ParseTime(text)
		require.NoError(t, err)
		return parsed.UnixMicro()
	}
	for _, test := range []struct{ bucket, zone, at, start, end string }{
		{"5m", "", "1969-12-31T23:57", "1969-12-31T23:55", "1970-01-01"},
		{"week", "", "2027-01-03T23:59", "2026-12-28", "2027-01-04"},
		{"month", "", "2028-02-29T12:00", "2028-02-01", "2028-03-01"},
		{"year", "Pacific/Auckland", "2026-12-31T11:00", "2026-12-31T11:00", "2027-12-31T11:00"},
		{"hour", "Asia/Kolkata", "2027-01-01T09:14", "2027-01-01T08:30", "2027-01-01T09:30"},
		// The clocks go back, so 01:30 comes twice, and the day has 25 hours.
		{"hour", "America/Chicago", "2026-11-01T01:30-05:00", "2026-11-01T06:00", "2026-11-01T07:00"},
		{"hour", "America/Chicago", "2026-11-01T01:30-06:00", "2026-11-01T07:00", "2026-11-01T08:00"},
		{"day", "America/Chicago", "2026-11-01T23:30-06:00", "2026-11-01T05:00", "2026-11-02T06:00"},
		// They go forward, so these six hours are five.
		{"6h", "America/Chicago", "2026-03-08T04:00-05:00", "2026-03-08T06:00", "2026-03-08T11:00"},
		// Midnight is skipped, and then shown twice.
		{"day", "America/Havana", "2026-03-08T12:00", "2026-03-08T05:00", "2026-03-09T04:00"},
		{"day", "America/Havana", "2026-11-01T12:00", "2026-11-01T04:00", "2026-11-02T05:00"},
		// The clocks move by half an hour.
		{"hour", "Australia/Lord_Howe", "2026-10-04T02:45+11:00", "2026-10-03T15:30", "2026-10-03T16:00"},
		// They go back to the very start of a period, which begins another.
		{"2h", "Europe/Paris", "2027-10-31T00:30", "2027-10-31T00:00", "2027-10-31T01:00"},
		// They go back into a period that had been left, which goes on.
		{"90m", "America/New_York", "2027-11-07T04:10", "2027-11-07T04:00", "2027-11-07T06:30"},
		// The last day of a leap year, past the zone's listed changes.
		{"day", "Europe/Paris", "2040-12-31T12:00", "2040-12-30T23:00", "2040-12-31T23:00"},
	} {
		b, err := parseBucketing(test.bucket, test.zone)
		require.NoError(t, err)
		require.Equal(t, span{micros(test.start), micros(test.end)}, b.periodAt(micros(test.at)).span, "%+v", test)
	}
}

// A decoder uses a period again for the instants in its span "same". If that changed a result, rows would depend on batches.
func TestAPeriodIsTheSameFromAnyOfItsInstants(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, zone := range []string{"UTC", "Europe/Paris", "America/Havana", "America/St_Johns", "Australia/Lord_Howe", "Pacific/Apia"} {
		for _, bucket := range []string{"45m", "hour", "2h", "day", "week", "month"} {
			b, err := parseBucketing(bucket, zone)
			require.NoError(t, err)
			for range 300 {
				around := time.Date(2000+random.IntN(60), time.Month(1+random.IntN(12)), 1, 0, 0, 0, 0, time.UTC).UnixMicro()
				if _, steady := b.offsetAt(around); steady.start > 0 {
					around = steady.start
				}
				instant := around + random.Int64N(6*microsPerHour) - 3*microsPerHour
				p := b.periodAt(instant)
				require.True(t, p.reusable.contains(instant))
				require.LessOrEqual(t, p.start, instant)
				require.Equal(t, p.span, b.periodAt(p.reusable.start).span, "%s %s %d", zone, bucket, instant)
				require.Equal(t, p.span, b.periodAt(p.reusable.end-1).span, "%s %s %d", zone, bucket, instant)
				require.Equal(t, p.span, b.periodAt(p.end-1).span, "%s %s %d", zone, bucket, instant)
				require.Equal(t, p.span, b.periodAt(p.start).span, "%s %s %d", zone, bucket, instant)
			}
		}
	}
}

func TestAPeriodThatTheClocksGoBackIntoEndsAnHourLater(t *testing.T) {
	// New York's clocks go back from 02:00 to 01:00 at 06:00 UTC.
	before := time.Date(2027, time.November, 7, 5, 30, 0, 0, time.UTC)
	for name, left := range map[string]time.Duration{"2h": 90 * time.Minute, "hour": 30 * time.Minute, "30m": 30 * time.Minute} {
		b, err := parseBucketing(name, "America/New_York")
		require.NoError(t, err)
		require.Equal(t, before.Add(left).UnixMicro(), b.periodAt(before.UnixMicro()).end, name)
	}
}
