package offsets

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/queue"
	"mergeq/test/apptest"
)

func TestAnUpdateHoldsNoLockWhileTheQueueIsSilent(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		q := new(faultyQueue)
		table := in.Start(q.install).Declare("t", apptest.Counter)
		table.Write(`{"k":"a","n":1}`)

		asked, answer := make(chan struct{}, 1), make(chan struct{})
		release := sync.OnceFunc(func() { close(answer) })
		defer release()
		silence := func(*queue.Log) {
			select {
			case asked <- struct{}{}:
			default:
			}
			<-answer
		}
		q.describe.Store(&silence)
		var update sync.WaitGroup
		update.Go(func() { table.Do(http.StatusOK, post, "/update", "") })
		<-asked

		// Each of these needs the checkpoint's lock, which on SQLite is the whole file's.
		table.Do(http.StatusOK, post, "/pause", "")
		table.Do(http.StatusOK, post, "/resume", "")
		release()
		update.Wait()
		table.Update()
		assert.EqualValues(t, 1, total(table))
	})
}

func TestOrphansThatNoTableCanHelpDoNotCostAReadForEachPartition(t *testing.T) {
	const partitions, orphans = 16, 100
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		in.Exec("CREATE TABLE parent (id bigint PRIMARY KEY)")
		in.Exec("CREATE TABLE t (k bigint PRIMARY KEY, p bigint, FOREIGN KEY (p) REFERENCES parent (id))")
		q := new(faultyQueue)
		table := in.Start(q.install).Declare("t", fmt.Sprintf(`{"all_columns": true, "partitions": %d}`, partitions))
		var writes strings.Builder
		for k := range orphans {
			fmt.Fprintf(&writes, `{"k":%d,"p":1}`, k)
		}
		table.Write(writes.String())

		var reads atomic.Int64
		count := func() { reads.Add(1) }
		q.read.Store(&count)
		assert.EqualValues(t, orphans, table.Update().Get("rejected").Int())
		assert.Less(t, reads.Load(), int64(partitions))
	})
}
