package checkpoint

import (
	"fmt"

	"mergeq/client"
	"mergeq/internal/plural"
	"mergeq/queue"
	"mergeq/service/fault"
)

// A Cause is how a log came to differ from its checkpoint.
type Cause = client.Cause

// The causes.
const (
	Replaced  = client.CauseReplaced  // the topic was deleted, and perhaps made again
	Expired   = client.CauseExpired   // the log starts after the stored offset
	Truncated = client.CauseTruncated // the log ends before the stored offset
	Rewritten = client.CauseRewritten // the log lost its end, and grew past the stored offset again
)

// A Gap is a partition whose log does not match the stored offset.
type Gap client.Gap

// newGap returns a Gap at an offset of a partition.
func newGap(cause Cause, log *queue.Log, partition int, offset int64) *Gap {
	gap := &Gap{Cause: cause, Partition: partition, Offset: offset}
	if partition < len(log.Partitions) {
		gap.Low, gap.High = log.Partitions[partition].Low, log.Partitions[partition].High
	}
	return gap
}

// Covers returns an error if a log was described without some of the partitions that it is
// known to have. A broker with stale metadata does that, and it is no gap.
func Covers(log *queue.Log, logID string, partitions int) error {
	if logID == log.ID && len(log.Partitions) < partitions {
		return fmt.Errorf("the queue lists only %d of the topic's %s", len(log.Partitions), plural.Count(partitions, "partition"))
	}
	return nil
}

// FindGap returns the gap that watermarks can show in a log that Covers the partition, or nil.
// The answer is certain only if the offset stayed put while the log was described.
func FindGap(log *queue.Log, logID string, partition int, offset int64) *Gap {
	switch {
	case logID != log.ID:
		return newGap(Replaced, log, partition, offset)
	case offset < log.Partitions[partition].Low:
		return newGap(Expired, log, partition, offset)
	case offset > log.Partitions[partition].High:
		return newGap(Truncated, log, partition, offset)
	}
	return nil
}

func (g *Gap) Error() string {
	var what string
	switch g.Cause {
	case Replaced:
		what = fmt.Sprintf("the topic was replaced, and what the old one held from offset %d on is gone", g.Offset)
	case Expired:
		what = fmt.Sprintf("offsets %d to %d were removed before they were applied", g.Offset, g.Low-1)
	case Truncated:
		what = fmt.Sprintf("the log ends at offset %d, before the stored offset %d", g.High, g.Offset)
	case Rewritten:
		what = fmt.Sprintf("the record before offset %d is not the one that was applied: the log lost its end and grew again", g.Offset)
	}
	return fmt.Sprintf(`partition %d: %s; seek with "force", or set "on_gap"`, g.Partition, what)
}

// Fault returns the gap as an error with its code.
func (g *Gap) Fault() error {
	f := fault.New(fault.Gap, "%w", g)
	f.Facts.Gap = (*client.Gap)(g)
	return f
}
