package embedded

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"mergeq/queue"
)

// OffsetAt implements [queue.Queue].
func (q *Queue) OffsetAt(ctx context.Context, topic string, partition int, at time.Time) (int64, error) {
	p, err := q.snapshot(topic, partition)
	if err != nil {
		return 0, err
	}
	var offset int64
	err = q.store.reading.do(ctx, func(ctx context.Context) (err error) {
		offset, err = q.store.bisect(ctx, p, at)
		return err
	})
	if p.deleted.Load() {
		err = errDeleted
	}
	if err == nil {
		// The search trusted times that it did not verify. They never fall, so
		// it was right if the records on both sides of its answer are sound.
		sides := queue.Span{Partition: partition, From: max(p.low, offset-1), To: min(p.high, offset+1)}
		err = q.Read(ctx, topic, []queue.Span{sides}, func(queue.Record) error { return nil })
		if err == nil || errors.Is(err, queue.ErrOutOfRange) { // They may have been trimmed since.
			return offset, nil
		}
	}
	return 0, fmt.Errorf("search topic %s, partition %d: %w", topic, partition, err)
}

// bisect needs no index on time, which every append would have to write.
func (s *store) bisect(ctx context.Context, p *partition, at time.Time) (int64, error) {
	low, high := p.low, p.high
	for low < high {
		middle := low + (high-low)/2
		var appended int64
		err := s.pool.QueryRowContext(ctx,
			`SELECT time FROM batches WHERE position BETWEEN ? AND ? ORDER BY position DESC LIMIT 1`,
			p.position(0), p.position(middle)).Scan(&appended)
		gone := errors.Is(err, sql.ErrNoRows)
		switch {
		case err != nil && !gone:
			return 0, err
		case gone || time.Unix(0, appended).Before(at):
			low = middle + 1
		default:
			high = middle
		}
	}
	return low, nil
}
