package updater

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/target"
)

func TestALockWaitReportsAndThenGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		var stuckAt time.Duration
		wait := lockWait{onStuck: func(context.Context, error) {
			if stuckAt == 0 {
				stuckAt = time.Since(started)
			}
		}}
		var err error
		for err == nil {
			stop := wait.watch(t.Context(), func(context.Context) (string, error) { return "process 7", nil })
			time.Sleep(target.LockWait) // The clock is fake.
			stop()
			err = wait.backOff(t.Context(), target.ErrLocked)
		}
		require.ErrorIs(t, err, target.ErrLocked)
		require.ErrorContains(t, err, "blocked by process 7")
		require.InDelta(t, stuckAfter+longestPause, stuckAt, float64(longestPause))
		require.InDelta(t, giveUpAfter+longestPause, time.Since(started), float64(longestPause))
	})
}
