package offsets

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/test/apptest"
)

// gaps each leave a table that has applied 1 and 10, with a log that still holds 1000 unapplied.
var gaps = map[string]func(*testing.T, *apptest.Install, apptest.Table){
	"expired": func(t *testing.T, in *apptest.Install, table apptest.Table) {
		add(table, 100, 1000)
		require.NoError(t, in.Queue.Trim(t.Context(), topic(table), 0, 3))
	},
	// To the checkpoint, a log that lost its end is one that it has gone past.
	"truncated": func(t *testing.T, in *apptest.Install, table apptest.Table) {
		add(table, 1000)
		editCheckpoint(t, in, table.Name, func(c *database.Checkpoint) { c.Partitions[0].Offset = 7 })
	},
	"rewritten": func(t *testing.T, in *apptest.Install, table apptest.Table) {
		add(table, 1000)
		editCheckpoint(t, in, table.Name, func(c *database.Checkpoint) { c.Partitions[0].Last.Hash++ })
	},
	"replaced": func(t *testing.T, in *apptest.Install, table apptest.Table) {
		add(table, 1000)
		require.NoError(t, in.Queue.Trim(t.Context(), topic(table), 0, 2))
		editCheckpoint(t, in, table.Name, func(c *database.Checkpoint) { c.LogID = "an older topic" })
	},
}

func TestGaps(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		for cause, open := range gaps {
			withGap := func(policy string) apptest.Table {
				table := server.Declare(cause+"_"+policy, apptest.With(apptest.Counter, `"on_gap": "`+policy+`"`))
				add(table, 1, 10)
				table.Update()
				nextMillisecond()
				open(t, in, table)
				return table
			}

			table := withGap("fail")
			assert.Equal(t, `["gap","`+cause+`"]`, table.Do(409, post, "/update", "").Get("[code,gap.cause]").Raw)
			assert.Equal(t, "gap null", state(table), cause)
			table.Do(200, post, "/pause", "")
			table.Do(409, post, "/trim", "")
			table.Do(200, post, "/resume", "")
			table.Do(409, post, "/seek", `{"to": "latest"}`)
			table.Do(200, post, "/seek", `{"to": "latest", "force": true}`)
			assert.Equal(t, "ok 0", state(table), cause)

			for policy, want := range map[string]int64{"earliest": 1011, "latest": 11} {
				table := withGap(policy)
				table.Do(409, post, "/update?dry_run=true", "")
				assert.Equal(t, `["`+cause+`"]`, table.Update().Get("gaps.#.cause").Raw)
				assert.Equal(t, want, total(table), table.Name)
				assert.Equal(t, cause, table.Get("/updates").Get(`updates.#(kind=="gap").cause`).String())
				assert.Equal(t, "ok 0", state(table), table.Name)
			}
		}
	})
}

func TestDepthShowsLostRecordsBeforeAnyUpdate(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		add(table, 1, 1, 1)
		require.NoError(t, in.Queue.Trim(t.Context(), topic(table), 0, 3))
		assert.Equal(t, "gap null", state(table))
		assert.Contains(t, table.Get("/depth").Get("last_error").String(), "offsets 0 to 2")
	})
}

func TestAPartitionMissingFromOneReplyKeepsItsOffset(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		q := new(faultyQueue)
		table := in.Start(q.install).Declare("t", apptest.With(apptest.Counter, `"partitions": 2, "on_gap": "earliest"`))
		spread(table, 20)
		table.Update()
		spread(table, 20)

		q.describe.Store(new(func(log *queue.Log) { log.Partitions = log.Partitions[:1] }))
		table.Do(503, post, "/update", "")
		assert.Equal(t, "unknown null", state(table))
		q.describe.Store(nil)
		table.Update()
		assert.EqualValues(t, 40, total(table))
	})
}

func TestAnAddedPartitionIsDrainedButNotWrittenTo(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		require.NoError(t, in.Queue.Ensure(t.Context(), topic(table), 2))
		require.NoError(t, in.Queue.Append(t.Context(), topic(table), []queue.Record{{Partition: 1, Value: []byte(`{"k":"x","n":100}`)}}))
		assert.Equal(t, `[0]`, spread(table, 20).Get("offsets.#.partition").Raw)
		assert.Equal(t, "ok 2", state(table))
		assert.Equal(t, `[1,1]`, table.Update().Get("partitions.#.to").Raw)
		assert.EqualValues(t, 120, total(table))
	})
}
