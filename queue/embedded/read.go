package embedded

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"mergeq/queue"
)

const (
	// fetchSize and fetchBatches bound one read transaction.
	fetchSize    = 1 << 20
	fetchBatches = 2048

	selectBatches = `SELECT position, count, time, checksum, records FROM batches`
)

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
	for span.From < span.To {
		batches, err := q.store.fetch(ctx, p, span)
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

// fetch returns the first batches of a span: at least one, all sound, and with no gap.
func (s *store) fetch(ctx context.Context, p *partition, span queue.Span) ([]batch, error) {
	var batches []batch
	err := s.reading.do(ctx, func(ctx context.Context) (err error) {
		if batches, err = s.consecutive(ctx, p, span); err == nil && len(batches) == 0 {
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

func (s *store) consecutive(ctx context.Context, p *partition, span queue.Span) (batches []batch, err error) {
	rows, err := s.pool.QueryContext(ctx, selectBatches+`
		WHERE position >= (SELECT max(position) FROM batches WHERE position BETWEEN ? AND ?) AND position < ?
		ORDER BY position`, p.position(0), p.position(span.From), p.position(span.To))
	if err != nil {
		return nil, err
	}
	defer rows.Close()

	for next, size := span.From, 0; size < fetchSize && len(batches) < fetchBatches && rows.Next(); {
		b, err := scanBatch(rows)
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

// scanBatch reads a row of selectBatches, and verifies it.
func scanBatch(row interface{ Scan(...any) error }) (b batch, err error) {
	if err := row.Scan(&b.position, &b.count, &b.time, &b.checksum, (*ownedBlob)(&b.records)); err != nil {
		return b, err
	}
	return b, b.verify()
}

// An ownedBlob keeps the slice that the driver made for it, which database/sql would copy again.
type ownedBlob []byte

func (b *ownedBlob) Scan(value any) error {
	*b, _ = value.([]byte) // Anything else fails the checksum.
	return nil
}
