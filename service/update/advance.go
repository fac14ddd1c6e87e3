package update

import (
	"slices"
	"time"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/checkpoint"
)

// advance moves the checkpoint past what a batch applied of the planned spans, and returns the spans cut to that.
func advance(cp *database.Checkpoint, planned []queue.Span, result *apply.Result) []queue.Span {
	spans := slices.Clone(planned)
	for i := range spans {
		p := spans[i].Partition
		at := &cp.Partitions[p]
		from := at.Place()
		if record, ok := result.Last[p]; ok {
			advancePartition(at, &record)
			noteTime(cp, &record)
		}
		if result.Finished && at.Offset != spans[i].To {
			at.Offset = spans[i].To         // Transaction markers take up offsets too.
			at.Partial = database.Partial{} // Compaction may have taken a record that was applied in part.
		}
		if cp.Shared {
			noteApplied(at, from, result.StoredTwice[p])
		}
		spans[i].To = at.Offset
	}
	cp.LastSuccess = checkpoint.Now()
	cp.Failure = database.Failure{}
	return spans
}

// noteTime moves Checkpoint.Newest up to a record's time. It leaves out a time that another producer set, whose clock
// may be far ahead and would make dedup entries expire early.
func noteTime(cp *database.Checkpoint, last *apply.Applied) {
	switch {
	case last.Untimed:
		cp.Untimed = true
	case last.Time.After(cp.Newest):
		cp.Newest = last.Time
	}
}

// producerMemory is how long a quiet producer is remembered, in append time. Producers retry for seconds.
const producerMemory = time.Hour

func advancePartition(at *database.PartitionCheckpoint, last *apply.Applied) {
	at.Last = &last.Mark
	at.Partial = last.Partial
	at.Offset = last.Offset
	if last.Partial.Writes == 0 {
		at.Offset++ // The whole record has been applied.
	}

	at.Producers = last.Producers
	// Only a record of mergeq's own has a sequence number, and a time that compares with the producers'.
	if last.Sequence != 0 {
		quiet := func(p database.Producer) bool { return last.Time.Sub(p.At) > producerMemory }
		at.Producers = slices.DeleteFunc(at.Producers, quiet)
	}
}
