package httpapi

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const mib = 1 << 20

func TestAClaimWaitsForMemoryAndThenGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := &budget{limit: smallReserve + 10*mib}
		first, second, third := claim{budget: shared}, claim{budget: shared}, claim{budget: shared}
		require.NoError(t, first.grow(10*mib))

		time.AfterFunc(time.Second, func() {
			assert.True(t, shared.wanted())
			first.shrink(10 * mib)
		})
		require.NoError(t, second.grow(10*mib))
		assert.False(t, shared.wanted())

		started := time.Now()
		require.ErrorIs(t, third.grow(2*mib), errNoBodyMemory)
		assert.Equal(t, maxMemoryWait, time.Since(started))
		assert.NoError(t, third.grow(largeClaim), "large claims leave room for small ones")
	})
}

func TestOfTwoClaimsThatWaitForEachOtherOneIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := &budget{limit: smallReserve + 10*mib}
		first, second := claim{budget: shared}, claim{budget: shared}
		require.NoError(t, first.grow(5*mib))
		require.NoError(t, second.grow(5*mib))
		result := make(chan error)
		go func() { result <- first.grow(5 * mib) }()
		synctest.Wait()

		started := time.Now()
		require.ErrorIs(t, second.grow(5*mib), errNoBodyMemory)
		assert.Zero(t, time.Since(started))
		second.shrink(5 * mib)
		assert.NoError(t, <-result)
	})
}

func TestABodyIsChargedForWhatHasArrived(t *testing.T) {
	const limit = 16 * mib
	for _, size := range []int{0, smallBody - 1, smallBody, 100_000, maxPooled, 3 * mib, limit} {
		shared := &budget{limit: bodyMemory}
		b := (&call{claim: claim{budget: shared}}).newBody()
		text := strings.Repeat("0123456789", size/10+1)[:size]
		require.NoError(t, b.fill(strings.NewReader(text), limit))
		assert.True(t, text == string(b.data), size)
		assert.LessOrEqual(t, shared.used.Load(), int64(min(4*size, 2*size+maxPooled)))
		assert.GreaterOrEqual(t, shared.used.Load(), int64(size-smallBody))
		b.release()
		assert.Zero(t, shared.used.Load())
	}
}

func TestOnlyAStalledTransferWhoseMemoryIsWantedIsInterrupted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var wanted, interrupted atomic.Bool
		stall := stallTimer{patience: time.Second, wanted: wanted.Load, interrupt: func() { interrupted.Store(true) }}

		wanted.Store(true)
		for range 10 {
			stall.restart()
			time.Sleep(time.Second - time.Millisecond)
		}
		assert.False(t, stall.stop(), "it made progress")
		time.Sleep(time.Minute)
		assert.False(t, interrupted.Load(), "it was stopped")

		wanted.Store(false)
		stall.restart()
		time.Sleep(time.Minute)
		assert.False(t, interrupted.Load(), "nobody wanted its memory")

		wanted.Store(true)
		time.Sleep(stallRecheck)
		synctest.Wait()
		assert.True(t, interrupted.Load())
		assert.True(t, stall.stop())
	})
}
