package inspect

import (
	"context"
	"errors"
	"math"
	"time"

	"mergeq/internal/ctxtime"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/mempool"
)

const (
	// recordPageBytes is how much is read before it is handed on, so that a slow client holds no consumer.
	recordPageBytes = 8 << 20
	// followInterval is how often a read that follows the log asks for new records.
	followInterval = 100 * time.Millisecond
)

// A Record is one request's writes to one partition.
type Record = queue.Record

// Records passes what the log holds of a range to visit, a page at a time. The first page is empty,
// and tells the caller that the range is valid. With follow, a range that ends at the latest record
// goes on until ctx ends. Each page is reserved in memory while visit runs, and visit must not keep it.
func (s *Service) Records(
	ctx context.Context, stream *catalog.Stream, r Range, follow bool, reservation *mempool.Reservation, visit func([]Record) error,
) error {
	log, spans, err := s.resolve(ctx, stream, r)
	if err != nil {
		return err
	}
	if err := visit(nil); err != nil {
		return err
	}
	reader := recordReader{service: s, log: log, unread: spans, reservation: reservation, visit: visit}
	if follow && r.To == checkpoint.Latest {
		return reader.follow(ctx)
	}
	return reader.readAvailable(ctx)
}

// A recordReader serves one call of Records.
type recordReader struct {
	service *Service
	// log is the topic as it was last described.
	log checkpoint.Log
	// unread holds what is left of each partition's span.
	unread      []queue.Span
	reservation *mempool.Reservation
	visit       func([]Record) error
}

// follow reads the records that there are, and then those that come, until ctx ends.
func (r *recordReader) follow(ctx context.Context) error {
	for i := range r.unread {
		r.unread[i].To = math.MaxInt64
	}
	for {
		if err := r.readAvailable(ctx); err != nil {
			return err
		}
		if err := ctxtime.Sleep(ctx, followInterval); err != nil {
			return err
		}
		log, err := checkpoint.Describe(ctx, r.log.Queue, r.log.Topic)
		if err != nil {
			return err
		}
		if log.ID != r.log.ID {
			return errors.New("the topic was replaced")
		}
		r.log = log
	}
}

// readAvailable reads what the log holds of the unread spans, one partition after another.
func (r *recordReader) readAvailable(ctx context.Context) error {
	for i, span := range r.unread {
		available := r.log.Clamp(span)
		if err := r.readSpan(ctx, available); err != nil {
			return err
		}
		r.unread[i].From = max(span.From, available.To)
	}
	return nil
}

// readSpan passes a span's records to visit, a page at a time.
func (r *recordReader) readSpan(ctx context.Context, span queue.Span) error {
	defer r.reservation.Release()
	for span.From < span.To {
		var page recordPage
		err := r.service.memoryWaiter.run(ctx, r.reservation, func(memory *pageMemory) (err error) {
			page, err = r.readPage(ctx, span, memory)
			return err
		})
		if errors.Is(err, mempool.ErrExhausted) {
			continue // An answer that has begun cannot be refused, so it waits for as long as its client does.
		}
		if err != nil {
			return err
		}
		if err := r.visit(page.records); err != nil {
			return err
		}
		r.reservation.Release()
		span.From = page.next
	}
	return nil
}

// A recordPage is the first records of a span, and the offset to go on from.
type recordPage struct {
	records []Record
	next    int64
}

// errPageFull ends a read of the queue early. No caller sees it.
var errPageFull = errors.New("the page is full")

func (r *recordReader) readPage(ctx context.Context, span queue.Span, memory *pageMemory) (recordPage, error) {
	slots := r.service.slots.records
	if err := slots.Acquire(ctx, 1); err != nil {
		return recordPage{}, err
	}
	defer slots.Release(1)

	page := recordPage{next: span.From}
	err := r.log.Queue.Read(ctx, r.log.Topic, []queue.Span{span}, func(record Record) error {
		if !memory.addRecord(&record) {
			return errPageFull
		}
		page.records = append(page.records, record)
		page.next = record.Offset + 1
		if memory.size >= recordPageBytes {
			return errPageFull
		}
		return nil
	})
	if errors.Is(err, errPageFull) {
		return page, nil
	}
	if err != nil {
		return recordPage{}, err
	}
	page.next = span.To // The span's last offsets may hold no record.
	return page, nil
}
