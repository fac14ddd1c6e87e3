package inspect

import (
	"context"
	"errors"
	"math"
	"time"

	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/mempool"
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
// The records are reserved in memory while visit runs.
func (s *Service) Records(ctx context.Context, t *catalog.Table, r Range, follow bool, memory *mempool.Reservation, visit func([]Record) error) error {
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
			spans[i].From, err = max(spans[i].From, span.To), readSlices(ctx, &log, span, memory, visit)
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

func readSlices(ctx context.Context, log *position.Log, span queue.Span, memory *mempool.Reservation, visit func([]Record) error) error {
	defer memory.Release()
	for span.From < span.To {
		slice, next, err := readSlice(ctx, log, span, memory)
		if err != nil {
			return err
		}
		if err := visit(slice); err != nil {
			return err
		}
		memory.Release()
		span.From = next
	}
	return nil
}

// readSlice returns the first records of a span, and the offset to go on from. If the memory for
// even one does not come free in time, it returns none: a stream that has begun cannot be refused.
func readSlice(ctx context.Context, log *position.Log, span queue.Span, memory *mempool.Reservation) (slice []Record, next int64, err error) {
	if err := recordReaders.Acquire(ctx, 1); err != nil {
		return nil, 0, err
	}
	defer recordReaders.Release(1)

	const recordSize = 256
	held := meter{memory: memory}
	next = span.From
	err = log.Queue.Read(ctx, log.Topic, []queue.Span{span}, func(r Record) error {
		size := recordSize + len(r.Value) + len(r.Key)
		if err := held.admit(ctx, size, encodingSize(r.Value)+encodingSize(r.Key)); err != nil {
			return err
		}
		slice, next = append(slice, r), r.Offset+1
		if held.size >= sliceBytes {
			return errSliceFull
		}
		return nil
	})
	if errors.Is(err, errSliceFull) || errors.Is(err, mempool.ErrExhausted) {
		return slice, next, nil
	}
	return slice, span.To, err
}
