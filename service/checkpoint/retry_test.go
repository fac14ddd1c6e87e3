package checkpoint

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
)

func TestARetryReportsAndThenGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		var stuckAt time.Duration
		retry := Retry{onStuck: func(context.Context, error) {
			if stuckAt == 0 {
				stuckAt = time.Since(started)
			}
		}}
		var err error
		for err == nil {
			stop := retry.findBlocker(t.Context(), func(context.Context) (string, error) { return "process 7", nil })
			time.Sleep(database.LockWait) // The clock is fake.
			stop()
			err = retry.After(t.Context(), database.ErrLocked)
		}
		require.ErrorIs(t, err, database.ErrLocked)
		require.ErrorContains(t, err, "blocked by process 7")
		require.InDelta(t, stuckAfter+longestPause, stuckAt, float64(longestPause))
		require.InDelta(t, giveUpAfter+longestPause, time.Since(started), float64(longestPause))
	})
}
