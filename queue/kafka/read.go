package kafka

import (
	"context"
	"errors"
	"fmt"

	"mergeq/queue"
)

// maxGlance is the longest span that is read without prefetching.
const maxGlance = 32

// Read implements queue.Queue.
func (q *Queue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	for _, span := range spans {
		if err := q.readSpan(ctx, topic, span, visit); err != nil {
			return err
		}
	}
	return nil
}

func (q *Queue) readSpan(ctx context.Context, topic string, span queue.Span, visit func(queue.Record) error) error {
	if span.From >= span.To {
		return nil
	}
	fail := func(err error) error {
		return fmt.Errorf("read Kafka topic %s, partition %d, offsets %d to %d: %w", topic, span.Partition, span.From, span.To, err)
	}
	c, err := q.openCursor(ctx, topic, span)
	if err != nil {
		return fail(err)
	}
	defer c.close()
	for !c.done() {
		records, err := c.fetch(ctx)
		if err != nil {
			return fail(err)
		}
		for i := range records {
			if err := visit(records[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (q *Queue) openCursor(ctx context.Context, topic string, span queue.Span) (*cursor, error) {
	if span.From < 0 || span.Partition < 0 { // librdkafka would take these for "latest" or "any".
		return nil, queue.ErrOutOfRange
	}
	pool := q.drains
	if span.To-span.From <= maxGlance {
		pool = q.glances
	}
	lease, err := pool.acquire(ctx)
	if err != nil {
		return nil, err
	}
	partition := partitionID{topic, span.Partition}
	if err := lease.Value().assign(partition, span.From); err != nil {
		lease.Destroy()
		return nil, err
	}
	return &cursor{queue: q, lease: lease, consumer: lease.Value(), partition: partition, next: span.From, end: span.To}, nil
}

// checkHolds returns an error only if the log certainly lacks some of the offsets
// [from, to). A consumer would take a deleted topic or a lost tail for silence.
func (q *Queue) checkHolds(ctx context.Context, partition partitionID, from, to int64) error {
	marks, err := q.watermarks(ctx, partition)
	switch {
	case errors.Is(err, queue.ErrNoTopic):
		return err
	case err == nil && (from < marks.Low || to > marks.High):
		return fmt.Errorf("%w, which holds %d to %d", queue.ErrOutOfRange, marks.Low, marks.High)
	}
	return nil
}
