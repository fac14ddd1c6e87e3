package offsets

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

func auto(policy string) string { return apptest.With(apptest.Counter, `"auto_update": `+policy) }

func drained(t *testing.T, table apptest.Table) {
	t.Helper()
	until(t, "ok 0", func() string { return state(table) })
}

func TestAutomaticUpdates(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		t.Parallel()
		server := in.Start()
		manual, deep := server.Declare("manual", apptest.Counter), server.Declare("deep", auto(`{"every": "1h", "at_depth": 3}`))
		timed := server.Declare("timed", auto(`{"every": "300ms"}`))
		add(manual, 1)
		add(deep, 1, 1)
		for range 3 {
			add(timed, 1)
			drained(t, timed)
		}
		assert.Equal(t, "ok 1", state(manual))
		assert.Equal(t, "ok 2", state(deep))
		add(deep, 1)
		drained(t, deep)
	})
}

func TestServersShareOneRateCap(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		t.Parallel()
		const every, records = 200 * time.Millisecond, 12
		table := in.Start().Declare("t", apptest.Counter)
		add(table, make([]int, records)...)
		started := time.Now()
		table.Do(200, put, "", auto(fmt.Sprintf(`{"every": "%s", "max_records": 2}`, every)))
		in.Start()
		in.Start()
		drained(t, table)
		assert.Equal(t, `[2,2,2,2,2,2]`, table.Get("/updates").Get("updates.#.records").Raw)
		assert.GreaterOrEqual(t, time.Since(started), 5*every, "three servers went faster than the cap")
	})
}

func TestAFailingTableStarvesNoOtherAndRecovers(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		t.Parallel()
		server := in.Start()
		broken, sound := server.Declare("broken", auto(`{"every": "50ms"}`)), server.Declare("sound", auto(`{"every": "50ms"}`))
		in.Exec("ALTER TABLE broken RENAME TO away")
		add(broken, 1)
		until(t, "failing 1", func() string { return state(broken) })
		add(sound, 1)
		drained(t, sound)
		in.Exec("ALTER TABLE away RENAME TO broken")
		drained(t, broken)
	})
}

func TestWindowsHoldBackTheirPartitions(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		t.Parallel()
		zone, err := time.LoadLocation("Asia/Kolkata")
		require.NoError(t, err)
		clock := func(shift time.Duration) string { return time.Now().Add(shift).In(zone).Format("15:04") }
		policy := fmt.Sprintf(`{"every": "50ms", "time_zone": "Asia/Kolkata", "windows": [
			{"from": %q, "to": %q, "partitions": [0]}, {"from": %[2]q, "to": %[1]q, "partitions": [1]}]}`, clock(-time.Hour), clock(time.Hour))
		table := in.Start().Declare("t", apptest.With(auto(policy), `"partitions": 3`))
		for round := 1; round <= 2; round++ {
			spread(table, 50)
			until(t, fmt.Sprintf("[0,%d,0]", round), func() string { return table.Get("/depth").Get("partitions.#.depth").Raw })
		}
		assert.True(t, table.Update().Get("complete").Bool(), "windows do not bind a manual update")
	})
}

func TestUnworkablePoliciesAreRefused(t *testing.T) {
	table := apptest.New(t, apptest.Embedded).Start().Table("t")
	for policy, reason := range map[string]string{
		`{}`:                 "every",
		`{"every": "often"}`: "not a duration",
		`{"every": "1s", "time_zone": "Nowhere"}`:                                           "time_zone",
		`{"every": "1s", "windows": [{"from": "8am", "to": "09:00"}]}`:                      "08:00",
		`{"every": "1s", "windows": [{"from": "08:00", "to": "09:00", "partitions": [1]}]}`: "partition",
	} {
		assert.Contains(t, table.Do(422, put, "", auto(policy)).Get("detail").String(), reason)
	}
}
