package offsets

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/apply"
	"mergeq/service/update"
	"mergeq/test/apptest"
)

func TestBoundedUpdates(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		add(table, 1, 10, 100, 1000, 10000)
		for _, step := range []struct {
			query, report string
			total         int64
		}{
			{"dry_run=true", `[5,true,0,5]`, 0},
			{"dry_run=true&max_records=2", `[2,false,0,2]`, 0},
			{"to=1", `[1,false,0,1]`, 1},
			{"to=0", `[0,false,1,1]`, 1},
			{"max_records=2", `[2,false,1,3]`, 111},
			{"to=99", `[2,true,3,5]`, 11111},
		} {
			report := table.Do(200, post, "/update?"+step.query, "")
			assert.Equal(t, step.report, report.Get("[records,complete,partitions.0.from,partitions.0.to]").Raw, step.query)
			assert.Equal(t, step.total, total(table), step.query)
		}
		assert.Equal(t, `[[3,5],[1,3],[0,1]]`, table.Get("/updates").Get("updates.#.[partitions.0.from,partitions.0.to]").Raw)
	})
}

func TestMisspeltOptionsChangeNothing(t *testing.T) {
	table := apptest.New(t, apptest.Embedded).Start().Declare("t", apptest.Counter)
	add(table, 1)
	table.Do(422, post, "/update?dryrun=true", "")
	table.Do(422, post, "/update?dry_run=maybe", "")
	table.Do(422, post, "/update?max_records=0", "")
	table.Do(422, post, "/update?partition=4", "")
	table.Do(422, post, "/update", `{"dry_run": true}`)
	assert.Equal(t, "ok 1", state(table))
}

func TestMaxRecordsStarvesNoPartition(t *testing.T) {
	table := apptest.New(t, apptest.Embedded).Start().Declare("t", apptest.With(apptest.Counter, `"partitions": 3`))
	for range 10 {
		spread(table, 50)
	}
	for range 3 {
		table.Do(200, post, "/update?max_records=1", "")
	}
	assert.Equal(t, `[1,1,1]`, table.Get("/depth").Get("partitions.#.offset").Raw)
	assert.Equal(t, `[3,3,3]`, table.Do(200, post, "/update?max_records=6", "").Get("partitions.#.to").Raw)
}

func TestHistoryIsBounded(t *testing.T) {
	table := apptest.New(t, apptest.Embedded).Start().Declare("t", apptest.Counter)
	for i := range 1005 {
		table.Do(200, post, "/seek", fmt.Sprintf(`{"to": "stored", "note": "%d"}`, i))
	}
	assert.Equal(t, `[1000,"1004","5"]`, table.Get("/updates?limit=1000").Get("[updates.#,updates.0.note,updates.999.note]").Raw)
}

// smallBatches makes each large record a batch of its own.
func smallBatches(options *apptest.Options) { options.Service.Budget = apply.Budget{Bytes: 1} }

func addLarge(table apptest.Table, records int) {
	for range records {
		table.Write(`{"k":"a","n":1,"a":"` + strings.Repeat("x", 1<<20) + `"}`)
	}
}

func TestBacklogPastTheBudgetGoesInBatches(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start(smallBatches).Declare("t", apptest.Counter)
		addLarge(table, 3)
		assert.Equal(t, `[3,true]`, table.Do(200, post, "/update?dry_run=true", "").Get("[writes,complete]").Raw)
		assert.Equal(t, `[3,true,0,3]`, table.Update().Get("[records,complete,partitions.0.from,partitions.0.to]").Raw)
		assert.Equal(t, `[1,1,1]`, table.Get("/updates").Get("updates.#.records").Raw)
		assert.EqualValues(t, 3, total(table))
	})
}

// stall makes the next read of the queue wait. It returns when that has begun, and what ends it.
func stall(q *faultyQueue) (begun <-chan struct{}, release func()) {
	entered, released := make(chan struct{}), make(chan struct{})
	q.read.Store(new(func() {
		if q.read.Swap(nil) != nil {
			close(entered)
			<-released
		}
	}))
	return entered, func() { close(released) }
}

func TestUpdateIsBoundedAtItsStartAndOutlivesItsCaller(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		q := new(faultyQueue)
		table := in.Start(q.install).Declare("t", apptest.Counter)
		add(table, 1)
		begun, release := stall(q)
		ctx, hangUp := context.WithCancel(t.Context())
		gone := make(chan error)
		go func() {
			_, err := table.Server.Service.Updater.Update(ctx, "t", update.Options{})
			gone <- err
		}()
		<-begun
		add(table, 10)
		hangUp()
		require.ErrorIs(t, <-gone, context.Canceled)
		release()
		until(t, "ok 1", func() string { return state(table) })
		assert.EqualValues(t, 1, total(table))
	})
}

func TestWaitersShareUpdates(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		const waiters = 30
		q := new(faultyQueue)
		table := in.Start(q.install).Declare("t", apptest.Counter)
		begun, release := stall(q)
		var calls sync.WaitGroup
		for range waiters {
			calls.Go(func() {
				reply, err := table.Server.Try(post, table.Path("/writes?wait=true"), `{"k":"a","n":1}`)
				assert.NoError(t, err)
				assert.Equal(t, http.StatusOK, reply.Status)
			})
		}
		<-begun
		until(t, itoa(waiters), func() string { return table.Get("/offsets?at=latest").Get("partitions.0.offset").Raw })
		release()
		calls.Wait()
		assert.EqualValues(t, waiters, total(table))
		assert.LessOrEqual(t, table.Get("/updates").Get("updates.#").Int(), int64(2))
	})
}

func TestWaitReportsItsOwnRejectsOrStaysQueued(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		table.Write(`{"k":"a","n":9223372036854775807}{"k":"a","n":1}`)
		reply := table.Do(200, post, "/writes?wait=true", `{"k":"b","n":1}{"k":"a","n":2}`)
		assert.Equal(t, `[[1,1,{"k":"a","n":2}]]`, reply.Get("rejects.#.[offset,index,write]").Raw)

		table.Do(200, post, "/pause", "")
		table.Do(202, post, "/writes?wait=true", `{"k":"b","n":1}`)
		assert.Equal(t, "paused 1", state(table))
	})
}

func TestPauseByPartitionSurvivesARestart(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		first := in.Start().Declare("t", apptest.With(apptest.Counter, `"partitions": 2`))
		assert.Equal(t, `[1]`, first.Do(200, post, "/pause", `{"partitions": [1]}`).Get("paused").Raw)
		first.Do(422, post, "/pause", `{"partitions": [2]}`)
		first.Server.Stop()
		if in.Redis {
			in.WipeRedis()
		}

		table := in.Start().Table("t")
		spread(table, 40)
		assert.Equal(t, `[false,[1,0]]`, table.Update().Get("[complete,partitions.#.to]").Raw)
		assert.Equal(t, `["paused",1,[false,true]]`, table.Get("/depth").Get("[state,depth,partitions.#.paused]").Raw)
		table.Do(200, post, "/resume", "")
		assert.True(t, table.Update().Get("complete").Bool())
		assert.EqualValues(t, 40, total(table))
	})
}
