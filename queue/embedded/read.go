package embedded

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"time"

	"mergeq/queue"
	"mergeq/queue/internal/memory"
)

const (
	// fetchSize and fetchBatches bound one read transaction.
	fetchSize    = memory.LargeBytes
	fetchBatches = 2048

	selectBatches = `SELECT position, count, time, checksum, records FROM batches`
)

// errLarge means that the next batch may be loaded only with a slot.
var errLarge = errors.New("the batch is large")

// Read implements [queue.Queue]. No transaction is open while visit runs.
func (q *Queue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	for _, span := range spans {
		if err := q.readSpan(ctx, topic, span, visit); err != nil {
			return err
		}
	}
	return nil
}

func (q *Queue) readSpan(ctx context.Context, topic string, span queue.Span, visit func(queue.Record) error) error {
	p, err := q.snapshot(topic, span.Partition)
	if err != nil {
		return err
	}
	if span.From < p.low || span.From > span.To || span.To > p.high {
		return fmt.Errorf("%w: asked for [%d, %d) of topic %s, partition %d, which holds [%d, %d)",
			queue.ErrOutOfRange, span.From, span.To, topic, span.Partition, p.low, p.high)
	}
	slot := q.slots.NewSlot()
	defer slot.Release()
	for span.From < span.To {
		batches, err := q.fetch(ctx, p, span, &slot)
		if err != nil {
			return fmt.Errorf("read topic %s, partition %d: %w", topic, span.Partition, err)
		}
		for _, b := range batches {
			if err := b.each(span, visit); err != nil {
				return err
			}
			span.From = b.end()
		}
	}
	return nil
}

// fetch returns the first batches of a span. It tries without the slot, and takes that only if the first batch
// is large. The slot then stays held until the next fetch, while the caller visits the batch.
func (q *Queue) fetch(ctx context.Context, p *partition, span queue.Span, slot *memory.Slot) ([]recordBatch, error) {
	slot.Release()
	batches, err := q.store.fetch(ctx, p, span, memory.LargeBytes)
	if !errors.Is(err, errLarge) {
		return batches, err
	}
	if err := slot.Acquire(ctx); err != nil {
		return nil, err
	}
	return q.store.fetch(ctx, p, span, math.MaxInt)
}

// fetch returns the first batches of a span: at least one, all verified, and with no gap.
// It returns errLarge if the very first is above maxSize.
func (s *store) fetch(ctx context.Context, p *partition, span queue.Span, maxSize int) ([]recordBatch, error) {
	var batches []recordBatch
	err := s.readLock.run(ctx, func(ctx context.Context) (err error) {
		batches, err = s.queryBatches(ctx, p, span, maxSize)
		if err != nil {
			return err
		}
		if len(batches) == 0 {
			return s.explainGap(ctx, p, span.From)
		}
		return nil
	})
	// This is checked after the query, whose batches may be those of a newer topic that reuses the partition's id.
	if p.deleted.Load() {
		return nil, errDeleted
	}
	if err != nil {
		return nil, err
	}
	return batches, nil
}

// queryBatches loads batches from the one that holds a span's start. It stops at the span's end,
// at a gap, at a batch above maxSize, or when it has enough for one fetch.
func (s *store) queryBatches(ctx context.Context, p *partition, span queue.Span, maxSize int) ([]recordBatch, error) {
	// SQLite knows the length of a blob without loading it.
	rows, err := s.pool.QueryContext(ctx, `
		SELECT position, count, time, checksum, CASE WHEN length(records) <= ? THEN records END FROM batches
		WHERE position >= (SELECT max(position) FROM batches WHERE position BETWEEN ? AND ?) AND position < ?
		ORDER BY position`, maxSize, p.position(0), p.position(span.From), p.position(span.To))
	if err != nil {
		return nil, err
	}
	defer rows.Close()

	var batches []recordBatch
	nextOffset := span.From
	size := 0
	for size < fetchSize && len(batches) < fetchBatches && rows.Next() {
		b, err := scanBatch(rows)
		if errors.Is(err, errLarge) && len(batches) > 0 {
			break // The next fetch starts with it.
		}
		if err != nil {
			return nil, err
		}
		if nextOffset < b.first() || nextOffset >= b.end() {
			break // There is a gap.
		}
		batches = append(batches, b)
		nextOffset = b.end()
		size += len(b.records)
	}
	return batches, rows.Err()
}

// explainGap returns the error for a missing offset, which was either trimmed or lost.
// It asks the file, since the watermarks in memory move only after a trim has committed.
func (s *store) explainGap(ctx context.Context, p *partition, offset int64) error {
	var low int64
	err := s.pool.QueryRowContext(ctx, `SELECT low FROM partitions WHERE id = ?`, p.id).Scan(&low)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return errDeleted
	case err != nil:
		return err
	case offset < low:
		return fmt.Errorf("%w: offset %d was trimmed, and the log starts at %d", queue.ErrOutOfRange, offset, low)
	}
	return fmt.Errorf("%w: offset %d is missing", errCorrupt, offset)
}

// scanBatch reads a row of selectBatches, and verifies it. Records that are NULL were left out for their size.
func scanBatch(row interface{ Scan(...any) error }) (recordBatch, error) {
	var b recordBatch
	if err := row.Scan(&b.position, &b.count, &b.time, &b.checksum, (*ownedBlob)(&b.records)); err != nil {
		return b, err
	}
	if b.records == nil {
		return b, errLarge
	}
	return b, b.verify()
}

// An ownedBlob keeps the slice that the driver made for it, which database/sql would copy again.
type ownedBlob []byte

// Scan implements [sql.Scanner]. NULL leaves the blob nil.
func (b *ownedBlob) Scan(value any) error {
	if value == nil {
		return nil
	}
	*b, _ = value.([]byte)
	if *b == nil {
		*b = ownedBlob{} // Anything but a blob must fail the checksum.
	}
	return nil
}

// OffsetAt implements [queue.Queue].
func (q *Queue) OffsetAt(ctx context.Context, topic string, partition int, at time.Time) (int64, error) {
	p, err := q.snapshot(topic, partition)
	if err != nil {
		return 0, err
	}
	offset, err := q.store.searchTime(ctx, p, at)
	if err != nil {
		return 0, fmt.Errorf("search topic %s, partition %d: %w", topic, partition, err)
	}

	// The search trusted times that it did not verify. They never fall, so it was right if the
	// records on both sides of its answer pass their checksums. Those may have been trimmed since.
	sides := queue.Span{Partition: partition, From: max(p.low, offset-1), To: min(p.high, offset+1)}
	err = q.readSpan(ctx, topic, sides, func(queue.Record) error { return nil })
	if err != nil && !errors.Is(err, queue.ErrOutOfRange) {
		return 0, fmt.Errorf("search topic %s, partition %d: %w", topic, partition, err)
	}
	return offset, nil
}

// searchTime runs bisect under the read lock. Like fetch, it checks afterwards that the topic was not deleted.
func (s *store) searchTime(ctx context.Context, p *partition, at time.Time) (int64, error) {
	var offset int64
	err := s.readLock.run(ctx, func(ctx context.Context) (err error) {
		offset, err = s.bisect(ctx, p, at)
		return err
	})
	if p.deleted.Load() {
		return 0, errDeleted
	}
	if err != nil {
		return 0, err
	}
	return offset, nil
}

// bisect finds the first offset at or after a time by binary search.
// That needs no index on time, which every append would have to write.
func (s *store) bisect(ctx context.Context, p *partition, at time.Time) (int64, error) {
	low, high := p.low, p.high
	for low < high {
		middle := low + (high-low)/2
		var appended int64
		err := s.pool.QueryRowContext(ctx,
			`SELECT time FROM batches WHERE position BETWEEN ? AND ? ORDER BY position DESC LIMIT 1`,
			p.position(0), p.position(middle)).Scan(&appended)
		trimmed := errors.Is(err, sql.ErrNoRows)
		switch {
		case err != nil && !trimmed:
			return 0, err
		case trimmed || time.Unix(0, appended).Before(at):
			low = middle + 1
		default:
			high = middle
		}
	}
	return low, nil
}
