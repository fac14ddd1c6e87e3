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
		err := log.Queue.Read(ctx, log.Topic, []queue.Span{span}, func(r Record) error {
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
