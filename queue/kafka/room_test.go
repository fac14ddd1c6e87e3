package kafka

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
)

// newRooms returns a queue with nothing but its rooms, and a function that takes room for a topic.
func newRooms(t *testing.T) (*Queue, func(topic string, cost int) error) {
	q := &Queue{room: newRoom(sharedRoom), spareRoom: newRoom(spareRoom)}
	return q, func(topic string, cost int) error {
		_, err := q.lane(topic).reserve(t.Context(), cost)
		return err
	}
}

func TestTopicsShareTheProducersRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, reserve := newRooms(t)
		largest := costOf([]queue.Record{{Value: make([]byte, queue.MaxValue)}})

		require.NoError(t, reserve("stuck", topicRoom))
		require.NoError(t, reserve("stuck", topicSpare))
		require.ErrorIs(t, reserve("stuck", 1), queue.ErrBusy)
		require.NoError(t, reserve("second", largest))
		require.ErrorIs(t, reserve("third", largest), queue.ErrBusy)

		time.AfterFunc(roomWait/2, func() { q.lane("stuck").arrive(&wave{reserved: reservation{main: topicRoom}}) })
		require.NoError(t, reserve("third", topicRoom), "it waits, and the refusal kept nothing")
	})
}

func TestStuckTopicsLeaveRoomForOthersSmallRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, reserve := newRooms(t)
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

func assertRoomIsFree(t *testing.T, q *Queue, topic string) {
	t.Helper()
	l := q.lane(topic)
	for r, size := range map[room]int{q.room: sharedRoom, q.spareRoom: spareRoom, l.main.own: topicRoom, l.spare.own: topicSpare} {
		if assert.True(t, r.free.TryAcquire(int64(size))) {
			r.release(size)
		}
	}
}
