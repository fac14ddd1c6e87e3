package table_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/table"
)

func TestWindowsFollowTheWallClock(t *testing.T) {
	d := table.Definition{Name: "t", Columns: []table.ColumnDefinition{{Name: "a"}}}
	for _, c := range []struct {
		from, to, at string
		open         bool
	}{
		{"22:00", "06:00", "2027-01-10T21:00:00Z", true},
		{"22:00", "06:00", "2027-01-10T20:59:59Z", false},
		{"22:00", "06:00", "2027-01-11T04:59:00Z", true},
		{"22:00", "06:00", "2027-01-11T05:00:00Z", false},
		{"22:00", "06:00", "2027-07-11T04:00:00Z", false},
		{"00:00", "24:00", "2027-01-10T22:59:30Z", true},
		// On 28 March the clocks go from 02:00 to 03:00, and on 31 October from 03:00 to 02:00.
		{"02:30", "04:00", "2027-03-28T00:59:00Z", false},
		{"02:30", "04:00", "2027-03-28T01:00:00Z", true},
		{"02:00", "03:00", "2027-10-31T00:30:00Z", true},
		{"02:00", "03:00", "2027-10-31T01:30:00Z", true},
		{"02:00", "03:00", "2027-10-31T02:00:00Z", false},
	} {
		d.AutoUpdate = &table.AutoUpdate{AtDepth: 1, TimeZone: "Europe/Paris", Windows: []table.Window{{From: c.from, To: c.to}}}
		require.NoError(t, d.Normalize())
		at, err := time.Parse(time.RFC3339, c.at)
		require.NoError(t, err)
		zone, err := d.AutoUpdate.Zone()
		require.NoError(t, err)
		assert.Equal(t, c.open, d.AutoUpdate.InWindow(0, at.In(zone)), "%+v", c)
	}
}

func TestAWindowThatNeverOpensIsRefused(t *testing.T) {
	for _, w := range []table.Window{{From: "08:00", To: "08:00"}, {From: "24:00", To: "00:00"}} {
		d := table.Definition{Name: "t", Columns: []table.ColumnDefinition{{Name: "a"}}}
		d.AutoUpdate = &table.AutoUpdate{AtDepth: 1, Windows: []table.Window{w}}
		assert.ErrorContains(t, d.Normalize(), "is empty", "%+v", w)
	}
}
