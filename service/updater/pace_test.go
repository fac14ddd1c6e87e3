package updater

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPaceClosesInOnALockedWriteAndRecovers(t *testing.T) {
	const writes, locked = 200_000, 123_456
	var p pace
	applied, failures := 0, 0
	for applied < locked || p.limit() != 1 {
		size := min(cmp.Or(p.limit(), writes), writes-applied)
		if applied+size > locked {
			p.locked(size)
			failures++
			continue
		}
		applied += size
		require.False(t, p.passed(size, true), "the obstacle is still ahead")
	}
	require.Equal(t, locked, applied)
	require.LessOrEqual(t, failures, 10)

	batches := 0
	for ; p.limit() != 0; batches++ {
		p.passed(p.limit(), true)
	}
	require.LessOrEqual(t, batches, 30)
}

func TestAPaceDoesNotGrowWhileBatchesAreSlow(t *testing.T) {
	var p pace
	p.tooLong(1000)
	for range 10 {
		p.passed(p.limit(), false)
	}
	require.Equal(t, 250, p.limit())
}

func TestAPaceRecoversFromALockThoughEveryBatchIsSlow(t *testing.T) {
	for _, timeLimit := range []int{0, 250} {
		var p pace
		p.tooLong(4 * timeLimit)
		p.locked(1)
		for range 30 {
			p.passed(p.limit(), false)
		}
		require.Equal(t, timeLimit, p.limit())
	}
}
