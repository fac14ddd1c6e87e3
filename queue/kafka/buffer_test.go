package kafka

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
)

// newBuffers returns a queue with nothing but its buffer limits, and a function that reserves space for a topic.
func newBuffers(t *testing.T) (*Queue, func(topic string, cost int) error) {
	q := &Queue{buffers: newSharedBuffers()}
	return q, func(topic string, cost int) error {
		_, err := q.topic(topic).writer.buffers.reserve(t.Context(), cost)
		return err
	}
}

func TestTopicsShareTheProducersBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, reserve := newBuffers(t)
		largest := bufferCost([]queue.Record{{Value: make([]byte, queue.MaxValue)}})

		require.NoError(t, reserve("stuck", topicMainBytes))
		require.NoError(t, reserve("stuck", topicSpareBytes))
		require.ErrorIs(t, reserve("stuck", 1), queue.ErrBusy)
		require.NoError(t, reserve("second", largest))
		require.ErrorIs(t, reserve("third", largest), queue.ErrBusy)

		delivered := &produceBatch{reserved: reservation{main: topicMainBytes}}
		time.AfterFunc(bufferWait/2, func() { q.topic("stuck").writer.finish(delivered) })
		require.NoError(t, reserve("third", topicMainBytes), "it waits, and the refusal kept nothing")
	})
}

func TestStuckTopicsLeaveSpaceForOthersSmallRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, reserve := newBuffers(t)
		const cost = 64 << 10
		for _, stuck := range []string{"first", "second", "third"} {
			var err error
			for err == nil {
				err = reserve(stuck, cost)
			}
			require.ErrorIs(t, err, queue.ErrBusy)
		}
		require.NoError(t, reserve("healthy", cost))
	})
}

func assertBuffersAreFree(t *testing.T, q *Queue, topic string) {
	t.Helper()
	own := q.topic(topic).writer.buffers
	for limit, size := range map[bufferLimit]int{
		q.buffers.main:  mainBufferBytes,
		q.buffers.spare: spareBufferBytes,
		own.main.topic:  topicMainBytes,
		own.spare.topic: topicSpareBytes,
	} {
		if assert.True(t, limit.tryAcquire(size)) {
			limit.release(size)
		}
	}
}
