package merging_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/apptest"
)

func atMinute(n int64) time.Time { return time.Date(2020, 1, 1, 0, int(n), 0, 0, time.UTC) }

// minuteQueue dates each record a minute after the one before, long ago.
type minuteQueue struct{ queue.Queue }

func (q minuteQueue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	return q.Queue.Read(ctx, topic, spans, func(r queue.Record) error {
		r.Time = atMinute(r.Offset)
		return visit(r)
	})
}

func TestTheWindowIsMeasuredBetweenRecords(t *testing.T) {
	const definition = `{"key": ["k"], "version": "v", "dedup_window": "2m", "columns": [
		{"name": "k", "type": "text"}, {"name": "v", "type": "int"}, {"name": "n", "type": "int", "merge": "sum"}]}`
	const retried, stale = `{"k": "retried", "v": 1, "n": 1}`, `{"k": "deleted", "v": 1, "n": 1}`
	requests := []struct{ key, body string }{
		{"once", retried},
		{"", `{"k": "deleted", "v": 2, "$op": "delete"}`},
		{"once", retried}, // A duplicate, at the window's end.
		{"", stale},       // Dropped, likewise.
		{"once", retried},
		{"", stale},
	}
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start(func(o *apptest.Options) { o.Service.Queue = minuteQueue{in.Queue} })
		expire := func(table apptest.Table) {
			table.Update()
			require.NoError(t, server.Service.Admin.ExpireDedupEntries(t.Context(), server.Service.Catalog.Cached(table.Name)))
		}
		remembers := func(table apptest.Table, beforeMinute int64) bool {
			found, err := server.DB.HasDedupEntries(t.Context(), table.Name, atMinute(beforeMinute))
			require.NoError(t, err)
			return found
		}
		for name, between := range map[string]func(apptest.Table){"at_once": func(apptest.Table) {}, "one_by_one": expire} {
			table := server.Declare(name, definition)
			for _, request := range requests {
				table.Write(request.body, "Idempotency-Key", request.key)
				between(table)
			}
			expire(table)
			require.JSONEq(t, `[{"k": "deleted", "v": 1, "n": 1}, {"k": "retried", "v": 1, "n": 2}]`, table.Rows(), name)
			require.False(t, remembers(table, 2), "the delete has expired")
			runs, err := server.DB.DedupRuns(t.Context(), table.Name)
			require.NoError(t, err)
			require.NotEmpty(t, runs, "the key has not")
		}
	})
}
