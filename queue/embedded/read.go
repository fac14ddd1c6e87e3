package embedded

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"

	"mergeq/queue"
	"mergeq/queue/internal/memory"
)

const (
	// fetchSize and fetchBatches bound one read transaction.
	fetchSize    = memory.Ordinary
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

// fetch returns the first batches of a span, and leaves the slot held only if they are large.
func (q *Queue) fetch(ctx context.Context, p *partition, span queue.Span, slot *memory.Slot) ([]batch, error) {
	slot.Release()
	batches, err := q.store.fetch(ctx, p, span, memory.Ordinary)
	if !errors.Is(err, errLarge) {
		return batches, err
	}
	if err := slot.Acquire(ctx); err != nil {
		return nil, err
	}
	return q.store.fetch(ctx, p, span, math.MaxInt)
}

// fetch returns the first batches of a span: at least one, all sound, with no gap, and none above a size.
func (s *store) fetch(ctx context.Context, p *partition, span queue.Span, largest int) ([]batch, error) {
	var batches []batch
	err := s.reading.do(ctx, func(ctx context.Context) (err error) {
		batches, err = s.consecutive(ctx, p, span, largest)
		if err == nil && len(batches) == 0 {
			err = s.explainGap(ctx, p, span.From)
		}
		return err
	})
	if p.deleted.Load() { // Checked last: the batches may be those of a topic that was made since.
		return nil, errDeleted
	}
	if err != nil {
		return nil, err
	}
	return batches, nil
}

func (s *store) consecutive(ctx context.Context, p *partition, span queue.Span, largest int) (batches []batch, err error) {
	// SQLite knows the length of a blob without loading it.
	rows, err := s.pool.QueryContext(ctx, `
		SELECT position, count, time, checksum, CASE WHEN length(records) <= ? THEN records END FROM batches
		WHERE position >= (SELECT max(position) FROM batches WHERE position BETWEEN ? AND ?) AND position < ?
		ORDER BY position`, largest, p.position(0), p.position(span.From), p.position(span.To))
	if err != nil {
		return nil, err
	}
	defer rows.Close()

	for next, size := span.From, 0; size < fetchSize && len(batches) < fetchBatches && rows.Next(); {
		b, err := scanBatch(rows)
		if errors.Is(err, errLarge) && len(batches) > 0 {
			break
		}
		if err != nil {
			return nil, err
		}
		if next < b.first() || next >= b.end() {
			break
		}
		batches = append(batches, b)
		next, size = b.end(), size+len(b.records)
	}
	return batches, rows.Err()
}

// explainGap tells a trim from a loss. It asks the file, since memory learns of a trim later.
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
func scanBatch(row interface{ Scan(...any) error }) (b batch, err error) {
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
