package updater

import (
	"context"
	"slices"
	"time"

	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/position"
	"mergeq/target"
)

// senderMemory is how long a quiet producer is remembered, in append time. Producers retry for seconds.
const senderMemory = time.Hour

// move advances the checkpoint past what was applied, and returns the spans cut to that.
func move(checkpoint *target.Checkpoint, planned []queue.Span, result *apply.Result) []queue.Span {
	spans := slices.Clone(planned)
	for p := range spans {
		at := &checkpoint.Partitions[p]
		if record, ok := result.Last[p]; ok {
			at.Offset, at.Partial, at.Last = record.Offset, record.Partial, &record.Mark
			if record.Partial.Writes == 0 {
				at.Offset++
			}
			if record.Time.After(checkpoint.Newest) && !record.ProducerTime {
				checkpoint.Newest = record.Time
			}
		}
		// Transaction markers take up offsets too.
		if result.Finished {
			at.Offset = spans[p].To
		}
		spans[p].To = at.Offset
	}
	checkpoint.Senders = slices.DeleteFunc(result.Senders, func(s target.Sender) bool {
		last, ok := result.Last[s.Partition]
		return ok && last.Sequence != 0 && last.Time.Sub(s.At) > senderMemory
	})
	checkpoint.LastSuccess, checkpoint.Failure = now(), target.Failure{}
	return spans
}

// jump moves the checkpoint to the end of each span, applying nothing.
func jump(ctx context.Context, log *position.Log, checkpoint *target.Checkpoint, spans []queue.Span) error {
	marks, err := marksBefore(ctx, log, spans)
	if err != nil {
		return err
	}
	replaced := checkpoint.LogID != log.ID
	checkpoint.LogID, checkpoint.Partitions = log.ID, checkpoint.Partitions[:len(log.Partitions)]
	checkpoint.Seeks++
	checkpoint.Failure = target.Failure{}
	for _, span := range spans {
		at := &checkpoint.Partitions[span.Partition]
		begun := span.From
		if at.Partial.Writes > 0 {
			begun++
		}
		if span.To < begun { // Replayed records must not pass for copies of themselves.
			checkpoint.Senders = slices.DeleteFunc(checkpoint.Senders, func(s target.Sender) bool { return s.Partition == span.Partition })
		}
		if replaced {
			*at = target.Position{Paused: at.Paused}
		} else {
			// A log that was cut will give its offsets to new records.
			high := log.Partitions[span.Partition].High
			at.ReplayTo, at.QueuedTo = min(max(at.ReplayTo, span.From), high), min(at.QueuedTo, high)
		}
		at.Offset, at.Partial, at.Last = span.To, target.Partial{}, marks[span.Partition]
	}
	return nil
}
