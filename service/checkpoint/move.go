package checkpoint

import (
	"context"
	"errors"

	"mergeq/database"
	"mergeq/queue"
)

// Move sets a locked checkpoint to the end of each span, applying nothing. A seek does that,
// and so does skipping a gap. If the log has been replaced, the spans must cover every partition.
func Move(ctx context.Context, log *Log, cp *database.Checkpoint, spans []queue.Span) error {
	marks, err := log.MarksBefore(ctx, spans)
	// A seek is the way past a batch that cannot be read, so it does without that batch's mark.
	if err != nil && !errors.Is(err, queue.ErrUnreadable) {
		return err
	}
	replaced := cp.LogID != log.ID
	cp.LogID = log.ID
	cp.Partitions = cp.Partitions[:len(log.Partitions)] // A new topic may have fewer partitions.
	cp.Seeks++
	cp.Failure = database.Failure{}

	for _, span := range spans {
		at := &cp.Partitions[span.Partition]
		if replays(at, span) {
			at.Producers = nil // Replayed records must not pass for copies of themselves.
		}
		if replaced {
			*at = database.PartitionCheckpoint{Paused: at.Paused, Producers: at.Producers, SkippedTo: span.To}
		} else {
			if cp.Shared {
				moveTables(at, span.To, log.Partitions[span.Partition])
			}
			if span.To > span.From {
				at.SkippedTo = max(at.SkippedTo, span.To)
			}
			// A log that was cut will give its offsets to new records, so these end where it does.
			high := log.Partitions[span.Partition].High
			at.ReplayTo = min(max(at.ReplayTo, span.From), high)
			at.QueuedTo = min(at.QueuedTo, high)
			at.SkippedTo = min(at.SkippedTo, high)
		}
		at.Offset = span.To
		at.Partial = database.Partial{}
		at.Last = marks[span.Partition]
	}
	return nil
}

// replays reports whether a move puts a record that has been applied, in whole or in part, back in the backlog.
func replays(at *database.PartitionCheckpoint, move queue.Span) bool {
	if at.Partial.Writes > 0 {
		return move.To <= move.From
	}
	return move.To < move.From
}
