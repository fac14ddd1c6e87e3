package offsets

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

const overflow = `{"k":"a","n":9223372036854775807}`

func TestAPurgeRemovesAllButTheRows(t *testing.T) {
	testenv.Slow(t)
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		table, other := server.Declare("t", apptest.Counter), server.Declare("other", apptest.Counter)
		for _, table := range []apptest.Table{table, other} {
			table.Write(`{"k":"a","n":1}`+overflow, "Idempotency-Key", "once")
		}
		assert.Equal(t, "backlog", table.Do(409, http.MethodDelete, "?purge=true", "").Get("code").String())
		server.Do(200, post, "/v1/update", "")
		table.Do(204, http.MethodDelete, "", "")
		assert.EqualValues(t, 1, table.Get("/rejects").Get("count").Int(), "a withdrawal keeps them")

		table.Do(204, http.MethodDelete, "?purge=true", "")
		require.ErrorIs(t, in.Queue.Describe(t.Context(), topic(table))[0].Err, queue.ErrNoTopic)
		table.Do(404, get, "/rejects", "")
		table.Do(404, http.MethodDelete, "?purge=true", "")
		for _, own := range []string{"rejects", "dedup_runs", "dedup_pages", "history", "partition_checkpoints"} {
			var names string
			require.NoError(t, in.SQL.QueryRowContext(t.Context(), "SELECT min(table_name) || max(table_name) FROM "+in.Own(own)).Scan(&names))
			assert.Equal(t, "otherother", names, own)
		}
		if in.Is("mysql") {
			var drafts int
			require.NoError(t, in.SQL.QueryRowContext(t.Context(), "SELECT count(*) FROM "+in.Own("drafts")).Scan(&drafts))
			assert.Zero(t, drafts, "a declaration that commits leaves no draft for a purge to erase")
		}

		table = server.Declare("t", apptest.Counter)
		assert.Equal(t, `["ok",0,0]`, table.Get("/depth").Get("[state,depth,rejects]").Raw)
		table.Write(`{"k":"a","n":10}`, "Idempotency-Key", "once")
		table.Update()
		assert.EqualValues(t, 11, total(table))
	})
}

func TestOnlyAForcedPurgeDropsQueuedWrites(t *testing.T) {
	testenv.Slow(t)
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		table := server.Declare("t", apptest.Counter)
		addLate := lagging(t, table)
		table.Do(200, post, "/pause", "")
		table.Do(204, http.MethodDelete, "", "")
		addLate(`{"k":"a","n":1}`)

		table.Do(409, http.MethodDelete, "?purge=true", "")
		assert.Equal(t, "paused 1", state(table))
		table.Do(422, http.MethodDelete, "?force=true", "")
		table.Do(204, http.MethodDelete, "?purge=true&force=true", "")
		assert.Equal(t, "ok 0", state(server.Declare("t", apptest.Counter)))
		assert.Zero(t, total(table))
	})
}

// A slowErase runs a function in the middle of Erase.
type slowErase struct {
	queue.Queue
	meanwhile func()
}

func (q slowErase) Erase(ctx context.Context) error {
	q.meanwhile()
	return q.Queue.Erase(ctx)
}

func TestAPurgeHoldsNoLockWhileTheQueueIsErased(t *testing.T) {
	testenv.Slow(t)
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		written := make(chan error, 1)
		table := in.Start(func(o *apptest.Options) {
			o.Service.Queue = slowErase{o.Service.Queue, func() {
				_, err := in.SQL.ExecContext(t.Context(), "UPDATE "+in.Own("tables")+" SET name = name")
				written <- err
			}}
		}).Declare("t", apptest.Counter)

		table.Do(204, http.MethodDelete, "?purge=true", "")
		require.Len(t, written, 1)
		assert.NoError(t, <-written)
	})
}
