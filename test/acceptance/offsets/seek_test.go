package offsets

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/service/admin"
	"mergeq/service/checkpoint"
	"mergeq/service/update"
	"mergeq/test/apptest"
)

func TestSeekSaysWhatItWouldDo(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		add(table, 1, 10)
		table.Update()
		add(table, 100, 1000, 10000)

		const facts = "[code,skipped,repeated,counts_twice]"
		assert.Equal(t, `["needs_force",3,0,[]]`, table.Do(409, post, "/seek", `{"to": "latest"}`).Get(facts).Raw)
		assert.Equal(t, `["needs_force",0,2,["n"]]`, table.Do(409, post, "/seek", `{"to": "-1h"}`).Get(facts).Raw)
		for _, body := range []string{`{"to": 6, "force": true}`, `{"force": true}`, `{"to": null}`, `{"to": 1, "partitions": [1]}`} {
			table.Do(422, post, "/seek", body)
		}
		assert.Equal(t, "ok 3", state(table))

		table.Do(200, post, "/seek", `{"to": 3, "force": true, "note": "a test run"}`)
		assert.Equal(t, `["seek","a test run",1]`, table.Get("/updates").Get("updates.0.[kind,note,skipped]").Raw)
		assert.Equal(t, "ok 2", state(table))
		table.Update()
		assert.EqualValues(t, 11011, total(table))
	})
}

func TestForcedReplayRepeatsRecordsButNotTheirDuplicates(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.With(apptest.Counter, `"partitions": 2`))
		spread(table, 20, "Idempotency-Key", "one")
		spread(table, 20, "Idempotency-Key", "one")
		table.Update()
		table.Do(200, post, "/seek", `{"to": "earliest", "force": true}`)
		assert.EqualValues(t, 20, table.Update().Get("duplicates").Int())
		assert.EqualValues(t, 40, total(table))

		table.Do(200, post, "/seek?partition=1", `{"to": 1, "force": true}`)
		assert.Equal(t, `[2,1]`, table.Get("/depth").Get("partitions.#.offset").Raw)
	})
}

func TestSeekWaitsForABatchAndEndsItsUpdate(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		const records = 12
		q := new(faultyQueue)
		table := in.Start(q.install, smallBatches).Declare("t", apptest.Counter)
		addLarge(table, records)
		u, reports := table.Server.Service.Updater, make(chan update.Report)
		begun, release := stall(q)
		go func() {
			report, err := u.Update(t.Context(), "t", update.Options{})
			assert.NoError(t, err)
			reports <- report
		}()
		<-begun
		release()
		sought, err := table.Server.Service.Admin.Seek(t.Context(), "t", admin.Seek{To: checkpoint.Earliest, Force: true})
		require.NoError(t, err)

		// However far the update got, the seek saw exactly that, and nothing was applied after it.
		report := <-reports
		assert.Equal(t, report.Records, sought.Repeated)
		assert.Equal(t, report.Records, total(table))
		assert.Equal(t, "ok "+itoa(records), state(table))
	})
}

func TestTheCheckpointWinsOverTheOffsetStore(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		stored := func() int64 {
			states, err := in.Offsets.Get(t.Context(), "t")
			require.NoError(t, err)
			if states[0].Progress == nil {
				return -1
			}
			return states[0].Progress.Partitions[0].Offset
		}
		add(table, 1, 10)
		table.Update()
		states, err := in.Offsets.Get(t.Context(), "t")
		require.NoError(t, err)

		for _, wrong := range []int64{0, 50} {
			progress := *states[0].Progress
			progress.Partitions[0].Offset = wrong
			require.NoError(t, in.Offsets.SetProgress(t.Context(), "t", progress))
			assert.NotContains(t, state(table), "gap")
			assert.Zero(t, table.Update().Get("records").Int())
			assert.EqualValues(t, 2, stored())
		}
		if in.Redis {
			in.WipeRedis()
			assert.Equal(t, "ok 0", state(table))
			until(t, 2, stored)
		}
		assert.EqualValues(t, 11, total(table))
	})
}

func TestARestoredDatabaseCatchesUp(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		add(table, 1)
		table.Update()
		var backup database.Checkpoint
		editCheckpoint(t, in, "t", func(c *database.Checkpoint) { backup = *c })
		add(table, 10, 100)
		table.Update()

		in.Exec("UPDATE t SET n = 1")
		editCheckpoint(t, in, "t", func(c *database.Checkpoint) { *c = backup })
		assert.EqualValues(t, 1, table.Do(200, post, "/trim", "").Get("partitions.0.to").Int(), "a trim goes by the checkpoint")
		assert.Equal(t, "ok 2", state(table))
		table.Update()
		assert.EqualValues(t, 111, total(table))
	})
}

func TestLargeOffsetsKeepTheirDigits(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		for _, offset := range []int64{300000000, 1<<53 + 1} {
			editCheckpoint(t, in, "t", func(c *database.Checkpoint) { c.Partitions[0].Offset = offset })
			table.Do(200, post, "/resume", "")
			states, err := in.Offsets.Get(t.Context(), "t")
			require.NoError(t, err)
			assert.Equal(t, offset, states[0].Progress.Partitions[0].Offset)
			assert.Equal(t, itoa(offset), table.Get("/depth").Get("partitions.0.offset").Raw)
		}
	})
}
