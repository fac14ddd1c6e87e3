package inspect

import (
	"context"
	"errors"
	"math"
	"time"

	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/mempool"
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
func (s *Service) Records(ctx context.Context, t *catalog.Stream, r Range, follow bool, memory *mempool.Reservation, visit func([]Record) error) error {
	log, spans, err := s.resolve(ctx, t, r)
	if err == nil {
		err = visit(nil)
	}
	follow = follow && r.To == checkpoint.Latest
	for id := log.ID; err == nil; {
		for i := 0; i < len(spans) && err == nil; i++ {
			if follow {
				spans[i].To = math.MaxInt64
			}
			span := held(&log, spans[i])
			err = readSlices(ctx, &log, span, memory, visit)
			spans[i].From = max(spans[i].From, span.To)
		}
		if !follow || err != nil {
			break
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(tailPause):
		}
		if log, err = checkpoint.Describe(ctx, s.queue, t.Topic); err == nil && log.ID != id {
			err = errors.New("the topic was replaced")
		}
	}
	return err
}

var errSliceFull = errors.New("slice is full")

// readSlices passes a span's records to visit, a slice at a time.
func readSlices(ctx context.Context, log *checkpoint.Log, span queue.Span, memory *mempool.Reservation, visit func([]Record) error) error {
	defer memory.Release()
	for span.From < span.To {
		read, err := metered(ctx, memory, func(held *meter) (slice, error) { return readSlice(ctx, log, span, held) })
		if errors.Is(err, mempool.ErrExhausted) {
			continue // A stream that has begun cannot be refused, so it waits for as long as its client does.
		}
		if err != nil {
			return err
		}
		if err := visit(read.records); err != nil {
			return err
		}
		memory.Release()
		span.From = read.next
	}
	return nil
}

// A slice is the first records of a span, and the offset to go on from.
type slice struct {
	records []Record
	next    int64
}

func readSlice(ctx context.Context, log *checkpoint.Log, span queue.Span, held *meter) (slice, error) {
	if err := recordReaders.Acquire(ctx, 1); err != nil {
		return slice{}, err
	}
	defer recordReaders.Release(1)

	const recordSize = 256
	read := slice{next: span.From}
	err := log.Queue.Read(ctx, log.Topic, []queue.Span{span}, func(r Record) error {
		if !held.admit(recordSize+len(r.Value)+len(r.Key), encodingSize(r.Value)+encodingSize(r.Key)) {
			return errSliceFull
		}
		read.records = append(read.records, r)
		read.next = r.Offset + 1
		if held.size >= sliceBytes {
			return errSliceFull
		}
		return nil
	})
	if errors.Is(err, errSliceFull) {
		return read, nil
	}
	read.next = span.To
	return read, err
}
