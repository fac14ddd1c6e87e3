package intake

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/fault"
)

func TestACheckWaitsForItsTurnAndThenGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		running, next := checking.Reserve(), checking.Reserve()
		defer next.Release()
		require.NoError(t, awaitTurn(&running, checkMemory))

		started := time.Now()
		assert.True(t, fault.Is(awaitTurn(&next, 1), fault.Busy))
		assert.Equal(t, maxCheckWait, time.Since(started))

		time.AfterFunc(time.Second, running.Release)
		assert.NoError(t, awaitTurn(&next, 1))
	})
}
