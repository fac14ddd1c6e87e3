package inspect

import (
	"context"
	"errors"
	"math"
	"time"

	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/position"
)

const (
	// sliceBytes is how much is read before it is handed on, so that a slow client holds no consumer.
	sliceBytes = 8 << 20
	tailPause  = 100 * time.Millisecond
)

// A Record is one request's writes to one partition.
type Record = queue.Record

// A Range is the records [From, To) of some partitions, or of all.
type Range struct {
	From, To   position.Position
	Partitions []int
}

// resolve returns the offsets of a range as they are, which may be outside the log.
func (s *Service) resolve(ctx context.Context, t *catalog.Table, r Range) (position.Log, []queue.Span, error) {
	stored := make([]int64, 0, t.Partitions)
	if r.From == position.Stored || r.To == position.Stored {
		states, err := s.Updater.Board.Get(ctx, t.Name)
		if states[0].Progress == nil {
			return position.Log{}, nil, errors.Join(errors.New("the stored offset cannot be read"), err)
		}
		for _, p := range states[0].Progress.Partitions {
			stored = append(stored, p.Offset)
		}
	}
	log, err := position.Describe(ctx, s.Updater.Queue, t.Topic)
	if err != nil {
		return log, nil, err
	}
	stored = append(stored, make([]int64, len(log.Partitions))...)
	chosen, err := position.Select(r.Partitions, len(log.Partitions))
	spans := make([]queue.Span, len(chosen))
	for i, p := range chosen {
		spans[i].Partition = p
		if err == nil {
			spans[i].From, err = log.Resolve(ctx, r.From, p, stored[p])
		}
		if err == nil {
			spans[i].To, err = log.Resolve(ctx, r.To, p, stored[p])
		}
	}
	return log, spans, err
}

// held cuts a span to what the log holds.
func held(log *position.Log, span queue.Span) queue.Span {
	marks := log.Partitions[span.Partition]
	span.To = min(span.To, marks.Stable)
	span.From = min(max(span.From, marks.Low), span.To)
	return span
}

// An Offset is a position in one partition.
type Offset struct {
	Partition int   `json:"partition"`
	Offset    int64 `json:"offset"`
}

// Offsets resolves a position.
func (s *Service) Offsets(ctx context.Context, t *catalog.Table, at position.Position, partitions []int) ([]Offset, error) {
	_, spans, err := s.resolve(ctx, t, Range{From: at, To: position.Latest, Partitions: partitions})
	offsets := make([]Offset, len(spans))
	for i, span := range spans {
		offsets[i] = Offset{span.Partition, span.From}
	}
	return offsets, err
}

// Records passes what the log holds of a range to visit, some records at a time, and none
// at first. With follow, a range that ends at the latest record goes on until ctx ends.
func (s *Service) Records(ctx context.Context, t *catalog.Table, r Range, follow bool, visit func([]Record) error) error {
	log, spans, err := s.resolve(ctx, t, r)
	if err == nil {
		err = visit(nil)
	}
	follow = follow && r.To == position.Latest
	for id := log.ID; err == nil; {
		for i := 0; i < len(spans) && err == nil; i++ {
			if follow {
				spans[i].To = math.MaxInt64
			}
			span := held(&log, spans[i])
			spans[i].From, err = max(spans[i].From, span.To), readSlices(ctx, &log, span, visit)
		}
		if !follow || err != nil {
			break
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(tailPause):
		}
		if log, err = position.Describe(ctx, s.Updater.Queue, t.Topic); err == nil && log.ID != id {
			err = errors.New("the topic was replaced")
		}
	}
	return err
}

var errSliceFull = errors.New("slice is full")

func readSlices(ctx context.Context, log *position.Log, span queue.Span, visit func([]Record) error) error {
	for slice := []Record{}; span.From < span.To; slice = slice[:0] {
		size := 0
		err := log.Queue.Read(ctx, log.Topic, span, func(r Record) error {
			slice = append(slice, r)
			if size += len(r.Value) + len(r.Key) + 128; size >= sliceBytes {
				return errSliceFull
			}
			return nil
		})
		if span.From = span.To; errors.Is(err, errSliceFull) {
			span.From = slice[len(slice)-1].Offset + 1
		} else if err != nil {
			return err
		}
		if err := visit(slice); err != nil {
			return err
		}
	}
	return nil
}
