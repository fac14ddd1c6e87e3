package updater

// largestLimit is where a limit that has grown back is dropped.
const largestLimit = 1 << 22

// A pace sizes a table's batches. One that meets a locked row, or runs out of time, is followed
// by batches of a quarter its size. Those apply the writes before the obstacle and hold fewer
// rows while they wait at it. Once it is passed, the size doubles again.
type pace struct {
	limits
	// suspects is how many of the next writes have the obstacle among them.
	suspects int
}

// limits bound the writes in a batch. Each is 0 for no limit.
type limits struct {
	// lock is set by a locked row. It doubles with every batch, however slow: where each
	// statement has a high fixed cost, small batches are slow too and would never grow.
	lock int
	// time is set by a batch that ran out of time. It doubles only with a batch that is quick.
	time int
}

// limit returns the most writes for the next batch, or 0 for no limit.
func (p *pace) limit() int {
	if p.lock == 0 || p.time == 0 {
		return max(p.lock, p.time)
	}
	return min(p.lock, p.time)
}

// locked notes a batch that met a lock after it had reached so many writes.
func (p *pace) locked(reached int) { p.shrink(&p.lock, reached) }

// tooLong notes a batch that ran out of time after it had reached so many writes.
func (p *pace) tooLong(reached int) { p.shrink(&p.time, reached) }

func (p *pace) shrink(limit *int, reached int) {
	if reached > 0 {
		*limit, p.suspects = max(reached/4, 1), reached
	}
}

// passed notes a batch that was committed, and reports whether the obstacle is now behind.
func (p *pace) passed(writes int, quick bool) bool {
	p.suspects = max(p.suspects-writes, 0)
	if p.suspects > 0 {
		return false
	}
	p.lock = doubled(p.lock)
	if quick {
		p.time = doubled(p.time)
	}
	return true
}

func doubled(limit int) int {
	if 2*limit > largestLimit {
		return 0
	}
	return 2 * limit
}
