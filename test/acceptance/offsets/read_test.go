package offsets

import (
	"bufio"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/queue"
	"mergeq/service/checkpoint"
	"mergeq/service/inspect"
	"mergeq/service/mempool"
	"mergeq/test/apptest"
)

func TestPositions(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		add(table, 1)
		table.Update()
		add(table, 1)
		nextMillisecond()
		add(table, 1, 1)
		third := lines(table.Get("/records?from=2"), "timestamp")[0]
		inParis, err := time.Parse(time.RFC3339, third)
		require.NoError(t, err)

		for at, want := range map[string]int64{
			"earliest": 0, "stored": 1, "": 1, "LATEST": 4, "3": 3, third: 2, "-30m": 0, "30 minutes ago": 0, "2 days ago": 0,
			inParis.In(time.FixedZone("", 3600)).Format(time.RFC3339Nano): 2, "2999-01-01T00:00:00Z": 4, "1960-01-01": 0,
		} {
			assert.Equal(t, want, table.Get("/offsets?at="+url.QueryEscape(at)).Get("partitions.0.offset").Int(), at)
		}
		for _, query := range []string{"at=soon", "at=-1", "at=30m", "partition=1", "partition=x", "time=latest"} {
			assert.Equal(t, "invalid_parameter", table.Do(422, get, "/offsets?"+query, "").Get("code").String())
		}
	})
}

func TestRecordsShowAnyValueAndMoveNothing(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		table.Write("[{\"k\":\"a\",\n\"n\":9007199254740993},{\"k\":\"b\"}]", "Idempotency-Key", "first")
		for _, foreign := range []string{"[{\"k\":\"c\"},\n{\"k\":\"d\"}]", "plain text", "\xff\x00"} {
			require.NoError(t, in.Queue.Append(t.Context(), topic(table), []queue.Record{{Value: []byte(foreign)}}))
		}

		records := table.Get("/records?from=earliest")
		assert.Equal(t, "application/x-ndjson", records.Header.Get("Content-Type"))
		assert.Equal(t, 4, strings.Count(records.Body, "\n"))
		assert.Equal(t, []string{`[{"k":"a","n":9007199254740993},{"k":"b"}]`, `[{"k":"c"},{"k":"d"}]`, "", ""}, lines(records, "writes"))
		assert.Equal(t, []string{"", "", "plain text", "\ufffd\x00"}, lines(records, "value"))
		assert.Equal(t, "/wA=", lines(records, "value_base64")[3])
		assert.Equal(t, "first", records.Get("idempotency_key").String())
		assert.Equal(t, topic(table), records.Get("topic").String())
		assert.Equal(t, "log_append_time", records.Get("timestamp_type").String())

		assert.Equal(t, []string{"1", "2"}, lines(table.Get("/records?from=1&to=3"), "offset"))
		assert.Equal(t, []string{"0"}, lines(table.Get("/records?limit=1"), "offset"))
		assert.Empty(t, table.Get("/records?from=9&to=2").Body)
		assert.Equal(t, "ok 4", state(table))
	})
}

func TestRecordsLargerThanOneRead(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		for range 5 {
			table.Write(`{"k":"a","a":"` + strings.Repeat("x", 3<<20) + `"}`)
		}
		assert.Equal(t, []string{"0", "1", "2", "3", "4"}, lines(table.Get("/records"), "offset"))
	})
}

func follow(t *testing.T, table apptest.Table) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), get, table.Server.URL+table.Path("/records?from=latest&follow=true"), nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, response.Body.Close()) })
	return response
}

//nolint:bodyclose // follow closes it.
func TestTail(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		add(table, 1)
		tail := bufio.NewScanner(follow(t, table).Body)
		for _, n := range []int{2, 3} {
			add(table, n)
			require.True(t, tail.Scan())
			assert.EqualValues(t, n, gjson.Get(tail.Text(), "writes.0.n").Int())
		}
	})
}

//nolint:bodyclose // follow closes it.
func TestTailsAreLimited(t *testing.T) {
	table := apptest.New(t, apptest.Embedded).Start().Declare("t", apptest.Counter)
	for range 32 {
		require.Equal(t, http.StatusOK, follow(t, table).StatusCode)
	}
	assert.Equal(t, http.StatusTooManyRequests, follow(t, table).StatusCode)
	add(table, 1)
}

func TestMergedIsTheRangeAlone(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		in.Exec("CREATE TABLE words (word " + keyType(in) + " PRIMARY KEY, count bigint DEFAULT 7, seen timestamp DEFAULT CURRENT_TIMESTAMP)")
		table := in.Start().Declare("words", `{"columns": [{"name": "count", "merge": "sum"}, {"name": "seen", "merge": "max"}]}`)
		table.Write(`{"word":"to","count":100}`)
		table.Update()
		for range 2 {
			table.Write(`{"word":"to","count":1}{"word":"be"}{"word":"to","count":1}{"word":"be","count":1}`, "Idempotency-Key", "line")
		}
		assert.JSONEq(t, `[{"word":"be","count":1,"seen":null},{"word":"to","count":2,"seen":null}]`, table.Get("/merged").Get("rows").Raw)
		assert.Equal(t, `[1,102]`, table.Get("/merged?from=-5m").Get("rows.#.count").Raw)
		assert.Equal(t, "ok 2", state(table))
	})
}

func TestPendingRow(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.With(apptest.Counter, `"partitions": 3`))
		table.Write(`{"k":"a","n":1,"a":"stored"}{"k":"gone","n":1}`)
		table.Update()
		table.Do(200, post, "/pause", "")
		for range 2 {
			table.Write(`{"k":"a","n":10}{"k":"new","n":5}{"$op":"delete","k":"gone"}`, "Idempotency-Key", "once")
		}
		before := table.Rows()
		for key, want := range map[string]string{"a": `[{"k":"a","n":11,"a":"stored"}]`, "new": `[{"k":"new","n":5,"a":null}]`, "gone": `[]`} {
			assert.JSONEq(t, want, table.Get("/rows?pending=true&key="+key).Get("rows").Raw)
		}
		assert.Equal(t, before, table.Rows())
		assert.Equal(t, "paused", table.Get("/depth").Get("state").String())
		table.Do(422, get, "/rows?pending=true", "")
	})
}

func TestAMergedRangeWaitsForMemory(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	table := server.Declare("t", apptest.Counter)
	const rows = 16
	for i := range rows {
		table.Write(fmt.Sprintf(`{"k":"%d","a":"%s"}`, i, strings.Repeat("x", 1<<20)))
	}
	// What is free is enough for the first records, and not for all.
	pool := mempool.New(100 << 20)
	other, memory := pool.Reserve(), pool.Reserve()
	require.NoError(t, other.Ensure(75<<20))
	time.AfterFunc(time.Second, other.Release)

	whole := inspect.Range{From: checkpoint.Earliest, To: checkpoint.Latest}
	page, err := server.Service.Inspect.Merged(t.Context(), server.Service.Catalog.CachedTable("t"), whole, &memory)
	require.NoError(t, err)
	assert.Len(t, page.Rows, rows)
}
