package dedup

// A record that another program wrote may have its producer's time, which can be wrong by years and so cannot measure a
// window. Its entries are untimed: any copy is a duplicate for as long as they are stored. A run that holds one
// expires by the server's time when the run was written, which is later than the append of any of its records.

import (
	"time"

	"mergeq/database"
)

// untimedBit is set in the Micros of an untimed entry. It is far above any real time.
const untimedBit = 1 << 61

// Untimed returns the position of a record whose time is its producer's. That time still tells it from another topic's record.
func (p Position) Untimed() Position {
	p.Micros = untimedBit | p.Micros&(untimedBit-1)
	return p
}

func isUntimed(micros int64) bool { return micros >= untimedBit }

// HasUntimed reports whether a run holds an untimed entry.
func HasUntimed(run database.DedupRun) bool { return isUntimed(run.Newest) }

// isOwn reports whether an entry is the copy's own. A reject that is retried does not know that it was untimed,
// so either side may lack the mark: the claim of a retry, or the entry that a retry made for a corrected id.
func (c *Claim) isOwn(e Entry) bool {
	return e.Untimed() == c.Untimed() && e.Hash == c.Hash && e.Digest == c.Digest
}

// withinWindow reports whether two copies are close enough in time for one to be a duplicate.
func withinWindow(a, b int64, window time.Duration) bool {
	return isUntimed(a) || isUntimed(b) || max(a-b, b-a) <= window.Microseconds()
}
