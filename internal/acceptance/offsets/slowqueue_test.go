package offsets

import (
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/internal/apptest"
	"mergeq/queue"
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
