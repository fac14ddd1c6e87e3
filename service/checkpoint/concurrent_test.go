package checkpoint

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/queue"
)

// A heldQueue answers OffsetAt with the partition's number, once it is released.
type heldQueue struct {
	queue.Queue
	calls   atomic.Int64
	release chan struct{}
}

func (q *heldQueue) OffsetAt(_ context.Context, _ string, partition int, _ time.Time) (int64, error) {
	q.calls.Add(1)
	<-q.release
	return int64(partition), nil
}

func TestATimeIsResolvedInManyPartitionsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &heldQueue{release: make(chan struct{})}
		log := Log{Queue: q}
		var partitions []int
		var want []int64
		for p := range 128 {
			log.Partitions = append(log.Partitions, queue.Watermarks{Stable: 1000, High: 1000})
			partitions = append(partitions, p)
			want = append(want, int64(p))
		}
		var atOnce int64
		go func() {
			synctest.Wait()
			atOnce = q.calls.Load()
			close(q.release)
		}()

		offsets, err := log.ResolveAll(t.Context(), At(time.Now()), partitions, func(int) int64 { return 0 })
		require.NoError(t, err)
		require.Equal(t, want, offsets)
		require.EqualValues(t, MaxCalls, atOnce)
	})
}
