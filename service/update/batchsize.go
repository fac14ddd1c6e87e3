package update

import (
	"errors"

	"mergeq/database"
	"mergeq/service/apply"
)

// A batchSizer limits the writes in a stream's batches. A batch that meets a locked row, or runs out
// of time, is followed by batches of a quarter its size. Those apply the writes before the obstacle,
// and hold fewer rows while they wait at it. Once it is passed, the size doubles again.
// The zero batchSizer has no limit.
type batchSizer struct {
	batchLimits
	// suspects is how many of the next writes were in the batch that failed. The limits grow only once those are
	// applied.
	suspects int
}

// batchLimits are numbers of writes. Each is 0 for no limit.
type batchLimits struct {
	// afterLock is set by a locked row. It doubles with every batch, however slow: where each
	// statement has a high fixed cost, small batches are slow too and would never grow.
	afterLock int
	// afterTimeout is set by a batch that ran out of time. It doubles only with a batch that is quick.
	afterTimeout int
}

// limit returns the most writes for the next batch, or 0 for no limit.
func (s *batchSizer) limit() int {
	if s.afterLock == 0 || s.afterTimeout == 0 {
		return max(s.afterLock, s.afterTimeout)
	}
	return min(s.afterLock, s.afterTimeout)
}

// failed notes a batch that had taken on so many writes when it failed.
func (s *batchSizer) failed(err error, writes int) {
	if writes == 0 {
		return
	}
	quarter := max(writes/4, 1)
	switch {
	case errors.Is(err, database.ErrLocked):
		s.afterLock = quarter
	case errors.Is(err, apply.ErrTooLong):
		s.afterTimeout = quarter
	default:
		return
	}
	s.suspects = writes
}

// committed notes a batch that succeeded, and reports whether the obstacle is now behind.
func (s *batchSizer) committed(writes int, quick bool) (pastObstacle bool) {
	s.suspects = max(s.suspects-writes, 0)
	if s.suspects > 0 {
		return false
	}
	s.afterLock = doubled(s.afterLock)
	if quick {
		s.afterTimeout = doubled(s.afterTimeout)
	}
	return true
}

// doubled drops a limit that has grown back to more than any batch holds.
func doubled(limit int) int {
	const largest = 1 << 22
	if 2*limit > largest {
		return 0
	}
	return 2 * limit
}
