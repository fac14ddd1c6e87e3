package streams_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
)

func TestTheRepeatedHourIsTwoRowsOfOneDay(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		hours := in.Start().Declare("hours", `{"id": "id", "envelope": "batch", "where": {"v": 1}, "key": ["day", "hour"], "columns": [
			{"name": "day", "type": "date", "from": "/at.ms", "epoch": "ms", "bucket": "day", "time_zone": "America/Chicago"},
			{"name": "hour", "type": "timestamp", "from": "/at.ms", "epoch": "ms", "bucket": "hour", "time_zone": "America/Chicago"},
			{"name": "n", "type": "int", "from": "data.0", "merge": "sum", "default": 100, "at_least": 0}]}`)
		hours.Write(`{"sent": "today", "batch": [
			{"id": 1, "v": 1.0, "at.ms": 1793514600000, "data": [1]},
			{"id": 2, "v": 1, "at.ms": "2026-11-01T01:30:00-06:00"},
			{"id": 3, "v": "1", "at.ms": 1793514600000}]}`)
		hours.Write(`{"id": 1.0, "v": 1, "at.ms": 1793514600000, "data": [1]}`)
		hours.Do(http.StatusUnprocessableEntity, "POST", "/writes", `{"id": 4, "v": 1, "at.ms": 0, "data": [-1]}`)
		hours.Do(http.StatusUnprocessableEntity, "POST", "/writes", `{"id": 5, "v": 1, "at.ms": 0, "extra": 1}`)

		report := hours.Update()
		assert.EqualValues(t, 1, report.Get("duplicates").Int())
		assert.EqualValues(t, 1, report.Get("ignored").Int())
		assert.JSONEq(t, `[{"day": "2026-11-01", "hour": "2026-11-01T06:00:00Z", "n": 1},
			{"day": "2026-11-01", "hour": "2026-11-01T07:00:00Z", "n": 100}]`, hours.Rows())
	})
}

func TestAQueuedWriteKeepsTheMappingThatAcceptedIt(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		summingAt := func(path string) string {
			return `{"unknown_fields": "ignore", "key": ["k"], "columns": [
				{"name": "k", "type": "text", "value": "all"}, {"name": "n", "type": "int", "merge": "sum", "from": "` + path + `"}]}`
		}
		server := in.Start()
		totals := server.Declare("totals", summingAt("a.n"))
		totals.Write(`{"a": {"n": 1}, "b": 10}`)
		totals.Do(http.StatusOK, "PUT", "", summingAt("b"))
		totals.Write(`{"a": {"n": 100}, "b": 1000}`)
		totals.Update()
		assert.JSONEq(t, `[{"k": "all", "n": 1001}]`, totals.Rows())
	})
}
