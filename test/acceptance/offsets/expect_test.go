package offsets

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

// agreeTo asks what a seek would do, and returns the request that agrees to exactly that.
func agreeTo(table apptest.Table, to string) string {
	refusal := table.Do(409, post, "/seek", fmt.Sprintf(`{"to": %q}`, to))
	return fmt.Sprintf(`{"to": %q, "force": true, "expect": %s}`, to, refusal.Get("expect").Raw)
}

func TestAnAgreedSkipSparesLaterRecords(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.With(apptest.Counter, `"partitions": 3`))
		spread(table, 30)
		skip := agreeTo(table, "latest")
		spread(table, 40)

		assert.EqualValues(t, 3, table.Do(200, post, "/seek", skip).Get("skipped").Int())
		table.Update()
		assert.EqualValues(t, 40, total(table))
	})
}

func TestAnAgreedSkipNeverBecomesAReplay(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		add(table, 1, 10, 100)
		skip := agreeTo(table, "1")
		table.Update()

		refusal := table.Do(409, post, "/seek", skip)
		assert.Equal(t, `["needs_force",0,2]`, refusal.Get("[code,skipped,repeated]").Raw)
		assert.JSONEq(t, `{"seeks": 0, "partitions": [{"partition": 0, "from": 3, "to": 1}]}`, refusal.Get("expect").Raw)
		assert.Equal(t, "ok 0", state(table))
	})
}

func TestAnAgreedReplayHappensOnce(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		add(table, 1, 10)
		table.Update()
		replay := agreeTo(table, "earliest")
		table.Do(200, post, "/seek", replay)
		table.Update()

		assert.EqualValues(t, 1, table.Do(409, post, "/seek", replay).Get("expect.seeks").Int())
		table.Update()
		assert.EqualValues(t, 22, total(table))
	})
}

func TestAnExpectationThatDoesNotFitMovesNothing(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		add(table, 1, 10)
		for _, partitions := range []string{
			``,
			`{"partition": -1, "from": 0, "to": 1}`,
			`{"partition": 7, "from": 0, "to": 1}`,
			`{"partition": 0, "from": 0, "to": 3}`,
			`{"partition": 0, "from": 0, "to": -1}`,
			`{"partition": 0, "from": 0, "to": 1}, {"partition": 0, "from": 0, "to": 2}`,
		} {
			table.Do(409, post, "/seek", `{"to": "latest", "force": true, "expect": {"seeks": 0, "partitions": [`+partitions+`]}}`)
		}
		assert.Equal(t, "ok 2", state(table))
	})
}

func TestAnAgreedSkipDoesNotPassANewGap(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		add(table, 1, 10)
		skip := agreeTo(table, "latest")
		require.NoError(t, in.Queue.Trim(t.Context(), topic(table), 0, 1))

		assert.Equal(t, "expired", table.Do(409, post, "/seek", skip).Get("expect.gap").String())
		table.Do(200, post, "/seek", agreeTo(table, "latest"))
		assert.Equal(t, "ok 0", state(table))
	})
}

// moment returns a time after every record so far, and before every later one.
func moment() string {
	nextMillisecond()
	defer nextMillisecond()
	return time.Now().UTC().Format(time.RFC3339Nano)
}

func TestATrimmedPositionIsRefused(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		start := moment()
		add(table, 1)
		middle := moment()
		add(table, 10)
		afterTrimmed := moment()
		table.Update()
		assert.EqualValues(t, 11, table.Get("/merged?from="+start).Get("rows.0.n").Int(), "a log that was never trimmed holds every time")
		replay := agreeTo(table, start)

		table.Do(200, post, "/trim", "")
		add(table, 100)
		table.Update()
		table.Do(422, post, "/seek", replay)
		for _, from := range []string{start, middle, "1", "1960-01-01T00:00:00Z"} {
			for _, refusal := range []apptest.Reply{
				table.Do(422, get, "/merged?from="+from, ""),
				table.Do(422, post, "/seek", fmt.Sprintf(`{"to": %q, "force": true}`, from)),
			} {
				assert.Contains(t, refusal.Get("detail").String(), "been trimmed, and the log now begins at offset 2, appended at ")
				assert.JSONEq(t, `{"partition": 0, "low": 2}`, refusal.Get("trimmed").Raw)
			}
		}
		for _, from := range []string{afterTrimmed, "2", "earliest"} {
			assert.EqualValues(t, 100, table.Get("/merged?from="+from).Get("rows.0.n").Int(), from)
		}
		assert.EqualValues(t, 1, table.Do(200, post, "/seek", agreeTo(table, afterTrimmed)).Get("repeated").Int())
	})
}

func TestATrimFromOutsideIsJudgedCarefully(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		add(table, 1)
		uncertain := moment()
		add(table, 10)
		certain := moment()
		add(table, 100)
		table.Update()
		require.NoError(t, in.Queue.Trim(t.Context(), topic(table), 0, 1))

		assert.Contains(t, table.Do(422, get, "/merged?from="+uncertain, "").Get("detail").String(), "may have been trimmed")
		assert.EqualValues(t, 100, table.Get("/merged?from="+certain).Get("rows.0.n").Int())

		// The last record applied is on record too, which settles it for an empty log.
		require.NoError(t, in.Queue.Trim(t.Context(), topic(table), 0, 3))
		table.Do(422, get, "/merged?from="+certain, "")
		assert.Equal(t, "[]", table.Get("/merged?from="+moment()).Get("rows").Raw)
	})
}
