package kafka

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
)

func TestTopicsShareTheProducersRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, q := t.Context(), &Queue{room: newRoom(sharedRoom)}
		largest := costOf([]queue.Record{{Value: make([]byte, queue.MaxValue)}})

		require.NoError(t, q.lane("stuck").reserve(ctx, topicRoom))
		require.ErrorIs(t, q.lane("stuck").reserve(ctx, 1), queue.ErrBusy)
		require.NoError(t, q.lane("second").reserve(ctx, largest))
		require.ErrorIs(t, q.lane("third").reserve(ctx, largest), queue.ErrBusy)

		time.AfterFunc(roomWait/2, func() { q.lane("stuck").arrive(&wave{cost: topicRoom}) })
		require.NoError(t, q.lane("third").reserve(ctx, topicRoom), "it waits, and the refusal kept nothing")
	})
}

func assertRoomIsFree(t *testing.T, q *Queue, topic string) {
	t.Helper()
	for r, size := range map[room]int{q.room: sharedRoom, q.lane(topic).room: topicRoom} {
		if assert.True(t, r.free.TryAcquire(int64(size))) {
			r.release(size)
		}
	}
}
