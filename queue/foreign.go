package queue

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// ErrForeign marks a call that was refused because it would change someone else's topic.
var ErrForeign = errors.New("the topic is someone else's, and is only ever read")

// Confine returns a queue that changes only the topics whose names start with a prefix. Any other topic is
// foreign: it can be described and read, and every call that would change it fails with ErrForeign.
func Confine(q Queue, prefix string) Queue { return confined{inner: q, prefix: prefix} }

// confined does not embed the queue that it wraps, so that no method added later passes unchecked.
type confined struct {
	inner  Queue
	prefix string
}

func (q confined) isForeign(topic string) bool { return !strings.HasPrefix(topic, q.prefix) }

func (q confined) checkOwn(topic string) error {
	if q.isForeign(topic) {
		return fmt.Errorf("topic %s: %w", topic, ErrForeign)
	}
	return nil
}

func (q confined) Ensure(ctx context.Context, topic string, partitions int) error {
	if err := q.checkOwn(topic); err != nil {
		return err
	}
	return q.inner.Ensure(ctx, topic, partitions)
}

func (q confined) Append(ctx context.Context, topic string, records []Record) error {
	if err := q.checkOwn(topic); err != nil {
		return NotQueued(err)
	}
	return q.inner.Append(ctx, topic, records)
}

func (q confined) Trim(ctx context.Context, topic string, partition int, before int64) error {
	if err := q.checkOwn(topic); err != nil {
		return err
	}
	return q.inner.Trim(ctx, topic, partition, before)
}

func (q confined) Delete(ctx context.Context, topic string) error {
	if err := q.checkOwn(topic); err != nil {
		return err
	}
	return q.inner.Delete(ctx, topic)
}

// Mirror leaves a foreign topic out. Several streams may read one, but the consumer group holds only one offset for each partition.
func (q confined) Mirror(topic string, offsets []int64) {
	if !q.isForeign(topic) {
		q.inner.Mirror(topic, offsets)
	}
}

func (q confined) Describe(ctx context.Context, topics ...string) []Log {
	logs := q.inner.Describe(ctx, topics...)
	for i := range logs {
		logs[i].Foreign = q.isForeign(topics[i])
	}
	return logs
}

type foreignReadKey struct{}

// IsForeignRead tells a back end's Read, from its context, that the topic is someone else's and so may be compressed.
func IsForeignRead(ctx context.Context) bool { return ctx.Value(foreignReadKey{}) != nil }

// Read passes over a foreign topic's tombstones, which are instructions to compaction and hold no write.
// It also clears the fields that only mergeq's own records may set: another producer's record key can look
// like one of ours, and another team may use the idempotency-key header for its own purposes.
func (q confined) Read(ctx context.Context, topic string, spans []Span, visit func(Record) error) error {
	if !q.isForeign(topic) {
		return q.inner.Read(ctx, topic, spans, visit)
	}
	ctx = context.WithValue(ctx, foreignReadKey{}, true)
	return q.inner.Read(ctx, topic, spans, func(record Record) error {
		if len(record.Value) == 0 {
			return nil
		}
		record.Revision = 0
		record.Producer = 0
		record.Sequence = 0
		record.IdempotencyKey = ""
		record.Digest = ""
		return visit(record)
	})
}

func (q confined) OffsetAt(ctx context.Context, topic string, partition int, at time.Time) (int64, error) {
	return q.inner.OffsetAt(ctx, topic, partition, at)
}

func (q confined) KeepsProducerTimes(ctx context.Context, topic string) (bool, error) {
	return q.inner.KeepsProducerTimes(ctx, topic)
}

func (q confined) Compacts(ctx context.Context, topic string) (bool, error) {
	return q.inner.Compacts(ctx, topic)
}

func (q confined) Erase(ctx context.Context) error { return q.inner.Erase(ctx) }
func (q confined) Ping(ctx context.Context) error  { return q.inner.Ping(ctx) }
func (q confined) Close() error                    { return q.inner.Close() }
