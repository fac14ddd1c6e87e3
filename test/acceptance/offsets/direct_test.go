package offsets

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/queue"
	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

func direct(definition string) string { return apptest.With(definition, `"mode": "direct"`) }

func TestDirectWritesFollowQueuedOnes(t *testing.T) {
	testenv.Slow(t)
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		table.Write(`{"$op":"set","k":"a","n":10}`)
		table.Do(200, put, "", direct(apptest.Counter))
		assert.EqualValues(t, 10, total(table))

		// Another server has not heard of the switch yet.
		require.NoError(t, in.Queue.Append(t.Context(), topic(table), []queue.Record{{Value: []byte(`{"$op":"set","k":"a","n":100}`)}}))
		reply := table.Do(200, post, "/writes", `{"k":"a","n":1}{"k":"a","n":9223372036854775807}`)
		assert.Equal(t, `[2,[1]]`, reply.Get("[accepted,rejects.#.index]").Raw)
		assert.EqualValues(t, 101, total(table))
		assert.EqualValues(t, 1, table.Get("/depth").Get("rejects").Int())

		table.Do(200, post, "/pause", "")
		add(table, 1000)
		table.Do(200, post, "/resume", "")
		drained(t, table)
		assert.EqualValues(t, 1101, total(table))
	})
}

func TestIdempotencyKeysHoldAcrossTheSwitch(t *testing.T) {
	testenv.Slow(t)
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		const body = `{"k":"a","n":1}{"k":"b","n":1}{"k":"c","n":1}{"k":"d","n":1}`
		queued := apptest.With(apptest.Counter, `"partitions": 4`)
		table := in.Start().Declare("t", queued)
		table.Write(body, "Idempotency-Key", "queued first")
		table.Do(200, put, "", direct(queued))
		for _, key := range []string{"queued first", "direct first", "direct first"} {
			table.Do(200, post, "/writes", body, "Idempotency-Key", key)
		}
		table.Do(200, put, "", queued)
		table.Write(body, "Idempotency-Key", "direct first")
		table.Update()
		assert.EqualValues(t, 8, total(table))
	})
}

func TestSwitchingWithoutTheQueue(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		const sums = `{"key": ["k"], "ops": ["merge"], "columns": [{"name": "k", "type": "text"}, {"name": "n", "type": "int", "merge": "sum"}]}`
		q := new(faultyQueue)
		server := in.Start(q.install)
		ordered, unordered := server.Declare("ordered", apptest.Counter), server.Declare("unordered", sums)
		add(unordered, 1)

		q.down.Store(true)
		assert.Equal(t, "no", ordered.Do(503, post, "/writes", `{"k":"a"}`).Get("queued").String())
		assert.Equal(t, "unknown null", state(ordered))
		assert.Equal(t, "needs_force", ordered.Do(409, put, "", direct(apptest.Counter)).Get("code").String())
		ordered.Do(200, put, "?force=true", direct(apptest.Counter))
		unordered.Do(200, put, "", direct(sums))
		for _, table := range []apptest.Table{ordered, unordered} {
			table.Do(200, post, "/writes", `{"k":"a","n":10}`)
			assert.EqualValues(t, 10, total(table))
		}

		q.down.Store(false)
		until(t, 11, func() int64 { return total(unordered) })
	})
}

func TestSwitchingUnderLoadKeepsOrder(t *testing.T) {
	testenv.Slow(t)
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		const log = `{"key": ["k"], "columns": [{"name": "k", "type": "text"}, {"name": "ids", "type": "json", "merge": "append"}]}`
		table := in.Start().Declare("t", log)
		servers := []*apptest.Server{table.Server, in.Start()}
		stop, sent := make(chan struct{}), make(chan []string)
		progress := make(chan struct{})
		go func() {
			var ids []string
			for i := 0; ; i++ {
				reply, err := servers[i%2].Try(post, table.Path("/writes"), fmt.Sprintf(`{"k":"a","ids":[%d]}`, i))
				assert.NoError(t, err)
				assert.Contains(t, []int{200, 202}, reply.Status, reply.Body)
				ids = append(ids, itoa(int64(i)))
				select {
				case <-stop:
					sent <- ids
					return
				case progress <- struct{}{}:
				default:
				}
			}
		}()
		for i := range 8 {
			// The other server goes on in the old mode until its next refresh.
			servers[i/2%2].Table("t").Do(200, put, "", []string{direct(log), log}[i%2])
			for range 10 {
				<-progress
			}
		}
		close(stop)
		ids := <-sent
		table.Update()
		assert.Equal(t, "["+strings.Join(ids, ",")+"]", gjson.Get(table.Rows(), "0.ids|@ugly").Raw)
	})
}

func TestADirectWriteNeverOvertakesAQueuedOne(t *testing.T) {
	testenv.Slow(t)
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		q := new(faultyQueue)
		table := in.Start(q.install).Declare("t", direct(apptest.Counter))
		queueOne := func(n int) {
			table.Do(200, post, "/pause", "")
			table.Write(fmt.Sprintf(`{"$op":"set","k":"a","n":%d}`, n))
		}

		queueOne(10)
		q.delay.Store(int64(1200 * time.Millisecond))
		table.Do(200, post, "/resume", "")
		table.Do(200, post, "/writes", `{"k":"a","n":1}`)
		assert.EqualValues(t, 11, total(table))
		q.delay.Store(0)

		queueOne(20)
		q.down.Store(true)
		table.Do(200, post, "/resume", "")
		assert.Equal(t, "no", table.Do(503, post, "/writes", `{"k":"a","n":1}`).Get("queued").String())
		table.Do(200, put, "?force=true", direct(apptest.Counter))
		table.Do(200, post, "/writes", `{"k":"a","n":1}`)
		assert.EqualValues(t, 12, total(table))
	})
}
