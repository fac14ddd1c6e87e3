package updater

// largestLimit is where a limit that has grown back is dropped.
const largestLimit = 1 << 22

// A pace sizes a table's batches. One that meets a locked row, or runs out of time, is followed
// by batches of a quarter its size. Those apply the writes before the obstacle and hold fewer
// rows while they wait at it. Once it is passed, the size doubles with each batch that is quick.
type pace struct {
	// limit is the most writes in a batch, or 0 for no limit.
	limit int
	// suspects is how many of the next writes have the obstacle among them.
	suspects int
}

// failed notes a batch that was given up after it had reached so many writes.
func (p *pace) failed(reached int) {
	if reached > 0 {
		p.limit, p.suspects = max(reached/4, 1), reached
	}
}

// passed notes a batch that was committed, and reports whether the obstacle is now behind.
func (p *pace) passed(writes int, quick bool) bool {
	p.suspects = max(p.suspects-writes, 0)
	if p.suspects > 0 {
		return false
	}
	if quick {
		p.limit *= 2
	}
	if p.limit > largestLimit {
		p.limit = 0
	}
	return true
}
