package admin

import (
	"context"
	"fmt"

	"mergeq/client"
	"mergeq/database"
	"mergeq/internal/crashpoint"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
)

// Trim removes the records that are applied and lie before a position.
// The checkpoint stays locked, so that no seek can go back into them meanwhile.
func (s *Service) Trim(ctx context.Context, name string, before checkpoint.Position) (client.TrimResult, error) {
	var trimmed client.TrimResult
	err := s.locker.TransactOn(ctx, name, func(ctx context.Context, tx *database.Tx, stream *catalog.Stream) error {
		if stream.Foreign() {
			return fault.New(fault.ForeignTopic, "the stream %s only reads the topic %s, whose owner sets its retention", name, stream.Topic)
		}
		log, err := s.verifyAll(ctx, stream, &tx.Checkpoint)
		if err != nil {
			return err
		}
		crashpoint.Reach(crashpoint.BeforeTrim)
		trimmed, err = planTrim(ctx, &log, &tx.Checkpoint, before)
		if err != nil {
			return err
		}
		if tx.Checkpoint.Shared {
			starts := make([]int64, len(trimmed.Partitions))
			for p, span := range trimmed.Partitions {
				starts[p] = span.To
			}
			// ExpireSettledRejects takes any that are left.
			if _, err := forgetRecords(ctx, tx, starts); err != nil {
				return err
			}
		}
		return s.removeRecords(ctx, &log, &tx.Checkpoint, queueSpans(trimmed.Partitions))
	})
	if err != nil {
		return client.TrimResult{}, err
	}
	return trimmed, nil
}

// planTrim returns the span to remove from each partition, which may be empty. None goes past the checkpoint or a fill.
func planTrim(
	ctx context.Context, log *checkpoint.Log, cp *database.Checkpoint, before checkpoint.Position,
) (client.TrimResult, error) {
	ends, err := log.ResolveAll(ctx, before, log.AllPartitions(), cp.Offset)
	if err != nil {
		return client.TrimResult{}, err
	}
	var trimmed client.TrimResult
	for p, marks := range log.Partitions {
		to := min(ends[p], cp.Partitions[p].Needed(), marks.Stable)
		to = max(to, marks.Low)
		trimmed.Records += to - marks.Low
		trimmed.Partitions = append(trimmed.Partitions, client.Span{Partition: p, From: marks.Low, To: to})
	}
	return trimmed, nil
}

// maxTrims is how many partitions are trimmed at once. It is low because
// the embedded queue's appends wait in line with each of them.
const maxTrims = 8

// removeRecords removes spans from the start of the log, and notes the last record of each in the checkpoint.
func (s *Service) removeRecords(ctx context.Context, log *checkpoint.Log, cp *database.Checkpoint, spans []queue.Span) error {
	marks, err := log.MarksBefore(ctx, spans)
	if err != nil {
		// A damaged record must not keep the disk full. Without its mark, a seek to a time is only more careful.
		s.log.Warn("the last records to trim cannot be read", "topic", log.Topic, "error", err)
	}
	for p, mark := range marks {
		cp.Partitions[p].Trimmed = mark
	}
	return checkpoint.Concurrently(ctx, len(spans), maxTrims, func(ctx context.Context, i int) error {
		span := spans[i]
		if span.From == span.To {
			return nil
		}
		if err := s.queue.Trim(ctx, log.Topic, span.Partition, span.To); err != nil {
			return fmt.Errorf("queue: %w", err)
		}
		return nil
	})
}
