package offsets

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/queue"
	"mergeq/test/apptest"
)

func low(table apptest.Table) func() int64 {
	return func() int64 { return table.Get("/depth").Get("partitions.0.low").Int() }
}

func TestTrimRemovesOnlyWhatIsApplied(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		add(table, 1, 10)
		table.Update()
		add(table, 100)
		assert.EqualValues(t, 2, table.Do(200, post, "/trim", "").Get("records").Int())
		assert.Equal(t, []string{"2"}, lines(table.Get("/records?from=0"), "offset"))
		table.Do(422, post, "/seek", `{"to": 0, "force": true}`)

		table.Update()
		table.Do(200, post, "/trim", "")
		assert.Equal(t, `[0,true]`, table.Update().Get("[records,complete]").Raw, "the log is empty above offset 0")
		add(table, 1000)
		table.Update()
		assert.EqualValues(t, 1111, total(table))
	})
}

func TestAppliedRecordsGoAfterKeepAppliedOrWhenTheDiskIsLow(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		t.Parallel()
		q := new(faultyQueue)
		server := in.Start(q.install)
		kept, brief := server.Declare("kept", apptest.Counter), server.Declare("short", apptest.With(apptest.Counter, `"keep_applied": "1s"`))
		for _, table := range []apptest.Table{kept, brief} {
			add(table, 1, 1)
			table.Update()
			add(table, 1)
		}
		until(t, 2, low(brief))
		assert.Zero(t, low(kept)())

		q.describe.Store(new(func(log *queue.Log) { log.DiskLow = true }))
		until(t, 2, low(kept))
		assert.Equal(t, "ok 1", state(kept))
		assert.Equal(t, "ok 1", state(brief))
	})
}

func TestMaxDepth(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.With(apptest.Counter, `"max_depth": 2`))
		add(table, 1, 1)
		refused := table.Do(429, post, "/writes", `{"k":"a","n":100}`)
		assert.Equal(t, "too_deep", refused.Get("code").String())
		assert.NotEmpty(t, refused.Header.Get("Retry-After"))

		in.Start().Table("t").Update()
		add(table, 1)
		table.Update()
		assert.EqualValues(t, 3, total(table))
	})
}
