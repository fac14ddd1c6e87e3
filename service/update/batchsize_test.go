package update

import (
	"cmp"
	"testing"

	"mergeq/database"
	"mergeq/service/apply"

	"github.com/stretchr/testify/require"
)

func TestABatchSizerClosesInOnALockedWriteAndRecovers(t *testing.T) {
	const writes, locked = 200_000, 123_456
	var p batchSizer
	applied, failures := 0, 0
	for applied < locked || p.limit() != 1 {
		size := min(cmp.Or(p.limit(), writes), writes-applied)
		if applied+size > locked {
			p.failed(database.ErrLocked, size)
			failures++
			continue
		}
		applied += size
		require.False(t, p.committed(size, true), "the obstacle is still ahead")
	}
	require.Equal(t, locked, applied)
	require.LessOrEqual(t, failures, 10)

	batches := 0
	for ; p.limit() != 0; batches++ {
		p.committed(p.limit(), true)
	}
	require.LessOrEqual(t, batches, 30)
}

func TestABatchSizerDoesNotGrowWhileBatchesAreSlow(t *testing.T) {
	var p batchSizer
	p.failed(apply.ErrTooLong, 1000)
	for range 10 {
		p.committed(p.limit(), false)
	}
	require.Equal(t, 250, p.limit())
}

func TestABatchSizerRecoversFromALockThoughEveryBatchIsSlow(t *testing.T) {
	for _, timeLimit := range []int{0, 250} {
		var p batchSizer
		p.failed(apply.ErrTooLong, 4*timeLimit)
		p.failed(database.ErrLocked, 1)
		for range 30 {
			p.committed(p.limit(), false)
		}
		require.Equal(t, timeLimit, p.limit())
	}
}
