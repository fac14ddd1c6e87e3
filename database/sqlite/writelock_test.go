package sqlite

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLongTransactionsLeaveTheFileFreeNowAndThen(t *testing.T) {
	rested := func(t *testing.T, hold time.Duration, count int) time.Duration {
		lock, started := newWriteLock(), time.Now()
		for range count {
			require.NoError(t, lock.acquire(t.Context()))
			time.Sleep(hold) // The clock is fake.
			lock.release()
		}
		require.NoError(t, lock.acquire(t.Context()))
		return time.Since(started) - time.Duration(count)*hold
	}
	synctest.Test(t, func(t *testing.T) {
		require.Equal(t, 5*rest, rested(t, time.Second, 10))
		require.Zero(t, rested(t, time.Millisecond, 10_000))
	})
}
