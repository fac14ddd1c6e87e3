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

// resolve returns the offsets of a range as they are, which may be outside the log.
func (s *Service) resolve(ctx context.Context, t *catalog.Stream, r Range) (checkpoint.Log, []queue.Span, error) {
	stored := make([]int64, 0, t.Partitions)
	if r.From == checkpoint.Stored || r.To == checkpoint.Stored {
		states, err := s.publisher.Get(ctx, t.Name)
		if states[0].Progress == nil {
			return checkpoint.Log{}, nil, errors.Join(errors.New("the stored offset cannot be read"), err)
		}
		for _, p := range states[0].Progress.Partitions {
			stored = append(stored, p.Offset)
		}
	}
	log, err := checkpoint.Describe(ctx, s.queue, t.Topic)
	if err != nil {
		return log, nil, err
	}
	stored = append(stored, make([]int64, len(log.Partitions))...)
	chosen, err := checkpoint.SelectPartitions(r.Partitions, len(log.Partitions))
	if err != nil {
		return log, nil, err
	}
	storedOffset := func(partition int) int64 { return stored[partition] }
	starts, err := log.ResolveAll(ctx, r.From, chosen, storedOffset)
	if err != nil {
		return log, nil, err
	}
	ends, err := log.ResolveAll(ctx, r.To, chosen, storedOffset)
	if err != nil {
		return log, nil, err
	}
	spans := make([]queue.Span, len(chosen))
	for i, p := range chosen {
		spans[i] = queue.Span{Partition: p, From: starts[i], To: ends[i]}
	}
	return log, spans, nil
}

// resolveWhole is resolve for an answer that would not show that its start is missing.
// It refuses a range whose start has been trimmed.
func (s *Service) resolveWhole(ctx context.Context, t *catalog.Stream, r Range) (checkpoint.Log, []queue.Span, error) {
	log, spans, err := s.resolve(ctx, t, r)
	if err != nil {
		return log, nil, err
	}
	// No lock is held, so a trim may have run since the log was described, and moved what a time resolved to.
	current, err := checkpoint.Describe(ctx, s.queue, t.Topic)
	if err != nil {
		return log, nil, err
	}
	if current.ID != log.ID || len(current.Partitions) < len(log.Partitions) {
		return log, nil, errors.New("the topic changed while it was being read")
	}
	cp := sync.OnceValues(func() (*database.Checkpoint, error) {
		entry, err := s.db.Entry(ctx, t.Name)
		return &entry.Checkpoint, err
	})
	for _, span := range spans {
		if err := current.CheckHeld(ctx, r.From, span.Partition, span.From, cp); err != nil {
			return log, nil, err
		}
	}
	return log, spans, nil
}

// held cuts a span to what the log holds.
func held(log *checkpoint.Log, span queue.Span) queue.Span {
	marks := log.Partitions[span.Partition]
	span.To = min(span.To, marks.Stable)
	span.From = min(max(span.From, marks.Low), span.To)
	return span
}

// Offsets resolves a position.
func (s *Service) Offsets(ctx context.Context, t *catalog.Stream, at checkpoint.Position, partitions []int) ([]client.Place, error) {
	_, spans, err := s.resolve(ctx, t, Range{From: at, To: checkpoint.Latest, Partitions: partitions})
	offsets := make([]client.Place, len(spans))
	for i, span := range spans {
		offsets[i] = client.Place{Partition: span.Partition, Offset: span.From}
	}
	return offsets, err
}
