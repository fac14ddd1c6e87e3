package metrics_test

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/require"

	"mergeq/httpapi/access"
	"mergeq/queue"
	"mergeq/test/apptest"
)

// scrape returns each value by its series, as the text format spells that.
func scrape(t *testing.T, server *apptest.Server) map[string]float64 {
	t.Helper()
	text, values := server.Do(http.StatusOK, http.MethodGet, "/metrics", "").Body, map[string]float64{}
	problems, err := promlint.New(strings.NewReader(text)).Lint()
	require.NoError(t, err)
	require.Empty(t, problems)
	for line := range strings.Lines(text) {
		if space := strings.LastIndexByte(line, ' '); line[0] != '#' {
			values[line[:space]], err = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
			require.NoError(t, err)
		}
	}
	return values
}

func requireNoMention(t *testing.T, values map[string]float64, word string) {
	t.Helper()
	for series := range values {
		require.NotContains(t, series, word)
	}
}

// exercise leaves a table with each outcome of a write, and one record queued.
func exercise(server *apptest.Server) apptest.Table {
	table := server.Declare("t", apptest.Counter)
	table.Write(`[{"k": "a", "n": 9223372036854775806}, {"k": "a", "n": 1}, {"k": "a", "n": 1}, {"k": "b", "$op": "update"}]`)
	table.Write(`{"k": "c", "n": 1}`, "Idempotency-Key", "once")
	table.Write(`{"k": "c", "n": 1}`, "Idempotency-Key", "once")
	table.Update()
	table.Write(`{"k": "c", "n": 1}`)
	table.Do(http.StatusUnprocessableEntity, http.MethodPost, "/writes", `{"k": "c", "n": "many"}`)
	return table
}

func TestValues(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		exercise(server).Do(http.StatusOK, http.MethodPost, "/pause", "")
		values := scrape(t, server)
		require.Subset(t, values, map[string]float64{
			`mergeq_queue_depth{table="t"}`:                                       1,
			`mergeq_table_state{state="paused",table="t"}`:                        1,
			`mergeq_rejects{table="t"}`:                                           1,
			`mergeq_partition_low_watermark{partition="0",table="t"}`:             0,
			`mergeq_partition_offset{partition="0",table="t"}`:                    3,
			`mergeq_partition_high_watermark{partition="0",table="t"}`:            4,
			`mergeq_partition_paused{partition="0",table="t"}`:                    1,
			`mergeq_writes_accepted_total{table="t"}`:                             7,
			`mergeq_write_requests_refused_total{code="invalid_write",table="t"}`: 1,
			`mergeq_records_applied_total{table="t"}`:                             3,
			`mergeq_writes_total{outcome="merged",table="t"}`:                     3,
			`mergeq_writes_total{outcome="duplicate",table="t"}`:                  1,
			`mergeq_writes_total{outcome="ignored",table="t"}`:                    1,
			`mergeq_writes_total{outcome="rejected",table="t"}`:                   1,
			`mergeq_rows_total{change="inserted",table="t"}`:                      2,
			`mergeq_updates_total{result="ok",table="t"}`:                         1,
			`mergeq_update_duration_seconds_count{table="t"}`:                     1,
			`mergeq_backend_up{backend="queue"}`:                                  1,
			`mergeq_backend_up{backend="offsets"}`:                                1,
			`mergeq_backend_up{backend="database"}`:                               1,
		})
		require.Contains(t, values, `mergeq_queue_oldest_age_seconds{table="t"}`)
		require.Positive(t, values[`mergeq_last_success_timestamp_seconds{table="t"}`])
		require.Positive(t, values["go_goroutines"])
		require.Positive(t, values["process_start_time_seconds"])

		activity := server.Do(http.StatusOK, http.MethodGet, "/v1/activity", "")
		require.JSONEq(t, `[{"table": "t", "accepted": 7, "merged": 3, "rows": 2}]`, activity.Get("tables").Raw)
	})
}

func TestOnlyDeclaredTablesAreLabels(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	withdrawn := server.Declare("withdrawn", apptest.Counter)
	withdrawn.Write(`{"k": "a"}`)
	withdrawn.Update()
	require.Contains(t, scrape(t, server), `mergeq_queue_depth{table="withdrawn"}`)
	withdrawn.Do(http.StatusNoContent, http.MethodDelete, "", "")
	for _, name := range []string{"invented_1", "invented_2"} {
		server.Table(name).Do(http.StatusNotFound, http.MethodPost, "/writes", `{"k": "a"}`)
		server.Table(name).Do(http.StatusNotFound, http.MethodPost, "/update", "")
	}
	values := scrape(t, server)
	requireNoMention(t, values, "withdrawn")
	requireNoMention(t, values, "invented")
	require.EqualValues(t, 2, values[`mergeq_write_requests_refused_total{code="not_found",table=""}`])
}

// A failingQueue cannot be read while it is down.
type failingQueue struct {
	queue.Queue
	down atomic.Bool
}

var errDown = errors.New("down")

func (q *failingQueue) Ping(ctx context.Context) error {
	if q.down.Load() {
		return errDown
	}
	return q.Queue.Ping(ctx)
}

func (q *failingQueue) Describe(ctx context.Context, topics ...string) []queue.Log {
	logs := q.Queue.Describe(ctx, topics...)
	for i := 0; i < len(logs) && q.down.Load(); i++ {
		logs[i] = queue.Log{Err: errDown}
	}
	return logs
}

func TestUnknownDepthIsAbsent(t *testing.T) {
	in := apptest.New(t, apptest.Embedded)
	log := &failingQueue{Queue: in.Queue}
	server := in.Start(func(o *apptest.Options) { o.Service.Queue = log })
	table := exercise(server)
	log.down.Store(true)
	table.Do(http.StatusServiceUnavailable, http.MethodPost, "/update", "")
	values := scrape(t, server)
	requireNoMention(t, values, "mergeq_queue_")
	require.Subset(t, values, map[string]float64{
		`mergeq_table_state{state="unknown",table="t"}`:   1,
		`mergeq_updates_total{result="failed",table="t"}`: 1,
		`mergeq_backend_up{backend="queue"}`:              0,
		`mergeq_backend_up{backend="database"}`:           1,
	})
}

func TestTokens(t *testing.T) {
	admin, limited, writer := strings.Repeat("a", 32), strings.Repeat("l", 32), strings.Repeat("w", 32)
	tokens, err := access.Parse(admin + " admin\n" + limited + " monitor mine\n" + writer + " write")
	require.NoError(t, err)
	server := apptest.New(t, apptest.Embedded).Start(func(o *apptest.Options) { o.API.Tokens = tokens })
	server.Do(http.StatusUnauthorized, http.MethodGet, "/metrics", "")
	server.Token = admin
	server.Declare("mine", apptest.Counter)
	server.Declare("theirs", apptest.Counter)
	server.Token = writer
	server.Do(http.StatusForbidden, http.MethodGet, "/metrics", "")

	server.Token = limited
	values := scrape(t, server)
	require.Contains(t, values, `mergeq_queue_depth{table="mine"}`)
	requireNoMention(t, values, "theirs")
	requireNoMention(t, values, "go_goroutines")
	require.Equal(t, `["mine"]`, server.Do(http.StatusOK, http.MethodGet, "/v1/activity", "").Get("tables.#.table").Raw)
}
