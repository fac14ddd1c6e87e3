package apptest

import (
	"context"
	"slices"

	"mergeq/queue"
)

// A sparedQueue keeps one topic away from the faults that a test puts around the queue.
// The pairing uses its topic every second, and would trigger faults that are meant for a table.
type sparedQueue struct {
	queue.Queue
	plain queue.Queue
	topic string
}

func (q sparedQueue) route(topics ...string) queue.Queue {
	if slices.Contains(topics, q.topic) {
		return q.plain
	}
	return q.Queue
}

func (q sparedQueue) Ensure(ctx context.Context, topic string, partitions int) error {
	return q.route(topic).Ensure(ctx, topic, partitions)
}

func (q sparedQueue) Append(ctx context.Context, topic string, records []queue.Record) error {
	return q.route(topic).Append(ctx, topic, records)
}

func (q sparedQueue) Describe(ctx context.Context, topics ...string) []queue.Log {
	return q.route(topics...).Describe(ctx, topics...)
}

func (q sparedQueue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	return q.route(topic).Read(ctx, topic, spans, visit)
}

func (q sparedQueue) Trim(ctx context.Context, topic string, partition int, before int64) error {
	return q.route(topic).Trim(ctx, topic, partition, before)
}
