package intake

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/fault"
	"mergeq/service/mempool"
)

func TestACheckWaitsForItsTurnAndThenGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		checking := mempool.New(checkMemory)
		running, next := checking.Reserve(), checking.Reserve()
		defer next.Release()
		require.NoError(t, awaitCheckMemory(&running, checkMemory))

		started := time.Now()
		assert.True(t, fault.Is(awaitCheckMemory(&next, 1), fault.Busy))
		assert.Equal(t, maxCheckWait, time.Since(started))

		time.AfterFunc(time.Second, running.Release)
		assert.NoError(t, awaitCheckMemory(&next, 1))
	})
}
