package inspect

import (
	"context"
	"errors"
	"sync"

	"mergeq/client"
	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
)

// A Range is the records [From, To) of some partitions, or of all.
type Range struct {
	From, To   checkpoint.Position
	Partitions []int
}

// Offsets returns the offset that a position names in some partitions, or in all.
func (s *Service) Offsets(
	ctx context.Context, stream *catalog.Stream, at checkpoint.Position, partitions []int,
) ([]client.Place, error) {
	_, spans, err := s.resolve(ctx, stream, Range{From: at, To: checkpoint.Latest, Partitions: partitions})
	if err != nil {
		return nil, err
	}
	offsets := make([]client.Place, len(spans))
	for i, span := range spans {
		offsets[i] = client.Place{Partition: span.Partition, Offset: span.From}
	}
	return offsets, nil
}

// resolve returns the log, and a range's span in each of its partitions. A span may reach outside the log.
func (s *Service) resolve(ctx context.Context, stream *catalog.Stream, r Range) (checkpoint.Log, []queue.Span, error) {
	// Offsets are read first, so that they cannot be past the watermarks.
	storedOffset, err := s.storedOffsets(ctx, stream, r)
	if err != nil {
		return checkpoint.Log{}, nil, err
	}
	log, err := checkpoint.Describe(ctx, s.queue, stream.Topic)
	if err != nil {
		return checkpoint.Log{}, nil, err
	}
	chosen, err := checkpoint.SelectPartitions(r.Partitions, len(log.Partitions))
	if err != nil {
		return checkpoint.Log{}, nil, err
	}
	starts, err := log.ResolveAll(ctx, r.From, chosen, storedOffset)
	if err != nil {
		return checkpoint.Log{}, nil, err
	}
	ends, err := log.ResolveAll(ctx, r.To, chosen, storedOffset)
	if err != nil {
		return checkpoint.Log{}, nil, err
	}
	spans := make([]queue.Span, len(chosen))
	for i, p := range chosen {
		spans[i] = queue.Span{Partition: p, From: starts[i], To: ends[i]}
	}
	return log, spans, nil
}

// storedOffsets returns a function that gives each partition's stored offset.
// It reads those only if the range names them, so that any other range needs only the queue.
func (s *Service) storedOffsets(ctx context.Context, stream *catalog.Stream, r Range) (func(partition int) int64, error) {
	if r.From != checkpoint.Stored && r.To != checkpoint.Stored {
		return func(int) int64 { return 0 }, nil
	}
	states, err := s.publisher.Get(ctx, stream.Name)
	progress := states[0].Progress
	if progress == nil {
		return nil, errors.Join(errors.New("the stored offset cannot be read"), err)
	}
	return func(partition int) int64 {
		if partition >= len(progress.Partitions) {
			return 0 // No update has reached this partition yet.
		}
		return progress.Partitions[partition].Offset
	}, nil
}

// checkUntrimmed returns an error if the log has lost the start of some spans, which were resolved from a position.
func (s *Service) checkUntrimmed(
	ctx context.Context, stream *catalog.Stream, log *checkpoint.Log, from checkpoint.Position, spans []queue.Span,
) error {
	// No lock is held, so a trim may have run since the log was described, and moved what a time resolved to.
	current, err := checkpoint.Describe(ctx, s.queue, stream.Topic)
	if err != nil {
		return err
	}
	if current.ID != log.ID || len(current.Partitions) < len(log.Partitions) {
		return errors.New("the topic changed while it was being read")
	}
	getCheckpoint := sync.OnceValues(func() (*database.Checkpoint, error) {
		entry, err := s.db.Entry(ctx, stream.Name)
		return &entry.Checkpoint, err
	})
	for _, span := range spans {
		if err := current.CheckHeld(ctx, from, span.Partition, span.From, getCheckpoint); err != nil {
			return err
		}
	}
	return nil
}
