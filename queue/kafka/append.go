package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

// shouldLinger reports whether a millisecond's wait for the rest of a wave pays. Without it, the
// producer sends the wave's start at once, and then spins on the rest. See maxInFlight.
func shouldLinger(callers, size int) bool {
	const crowd, large = 32, 32 << 10
	return callers >= crowd || callers > maxInFlight && size >= large
}

// Append implements queue.Queue.
func (q *Queue) Append(ctx context.Context, topic string, records []queue.Record) error {
	if err := q.append(ctx, topic, records); err != nil {
		return fmt.Errorf("append to Kafka topic %s: %w", topic, err)
	}
	return nil
}

// append sends records under the topic's limit as it was last read. The brokers have the last word:
// if they refuse the records, the limit is read again, and a new one earns the records a second try.
func (q *Queue) append(ctx context.Context, topic string, records []queue.Record) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%w: %w", queue.ErrNotQueued, err)
	}
	l := q.lane(topic)
	limit := q.limitFor(l, records)
	err := q.appendWithin(ctx, l, limit, records)
	if !hasCode(err, rdkafka.ErrMsgSizeTooLarge) {
		return err
	}
	current := q.readLimit(l)
	if current == limit || !errors.Is(err, queue.ErrNotQueued) {
		return err
	}
	return q.appendWithin(ctx, l, current, records)
}

// appendWithin stores none of the records if one is too large.
func (q *Queue) appendWithin(ctx context.Context, l *lane, limit int, records []queue.Record) error {
	if err := checkSizes(records, limit); err != nil {
		return fmt.Errorf("%w: %w", queue.ErrNotQueued, err)
	}
	if limit == unknownLimit && len(records) > 1 && largestSize(records) > safeSize {
		return q.sendLargestFirst(ctx, l, records)
	}
	return q.send(ctx, l, limit, records)
}

// sendLargestFirst stands in for a limit that is unknown: once the largest record is stored, the others fit too.
func (q *Queue) sendLargestFirst(ctx context.Context, l *lane, records []queue.Record) error {
	largest := indexOfLargest(records)
	if err := q.send(ctx, l, unknownLimit, records[largest:largest+1]); err != nil {
		return err
	}
	others := slices.Concat(records[:largest], records[largest+1:])
	if err := q.send(ctx, l, unknownLimit, others); err != nil {
		return partlyQueued(err)
	}
	copy(records[:largest], others)
	copy(records[largest+1:], others[largest:])
	return nil
}

// send hands records to a producer, and waits for their outcome.
func (q *Queue) send(ctx context.Context, l *lane, limit int, records []queue.Record) error {
	r := &request{records: records}
	w, err := q.admit(ctx, l, limit, r)
	if err != nil {
		return fmt.Errorf("%w: %w", queue.ErrNotQueued, err)
	}
	select {
	case <-w.done:
	case <-ctx.Done():
		// The records are the caller's again only once librdkafka has its copies.
		<-w.sent
		return ctx.Err()
	}
	for i, offset := range r.offsets {
		records[i].Offset = offset
	}
	return r.outcome()
}

// admit puts a request in its topic's next wave.
func (q *Queue) admit(ctx context.Context, l *lane, limit int, r *request) (*wave, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	size := 0
	for i := range r.records {
		size += len(r.records[i].Value)
	}
	p, err := q.producersFor(l, limit, size).acquire()
	if err != nil {
		return nil, err
	}
	defer p.release()
	if err := p.check(ctx, l.topic, r.records); err != nil {
		return nil, err
	}
	reserved, err := l.reserve(ctx, costOf(r.records))
	if err != nil {
		return nil, err
	}
	return l.join(p, r, size, reserved), nil
}

// producersFor chooses who sends a request of some size to a topic with a limit.
func (q *Queue) producersFor(l *lane, limit, size int) *producers {
	switch {
	case limit != unknownLimit && limit < q.batchSize:
		return q.smallBatches.within(limit)
	case shouldLinger(l.pace.Callers(), size):
		return q.lingering
	default:
		return q.producers
	}
}

// A request is one Append's records on their way through the producer.
type request struct {
	records []queue.Record
	// offsets has one for each record that the producer took.
	offsets []int64
	// refusal is why the producer did not take them all, and err why one that it took failed.
	refusal, err error
	// tooLarge counts the records that a broker refused for their size, and so did not store.
	tooLarge int
}

func (r *request) outcome() error {
	switch {
	case r.tooLarge > 0 && r.tooLarge == len(r.offsets):
		return fmt.Errorf("%w: %w: %w: %s", queue.ErrNotQueued, queue.ErrTooLarge, r.err, tooLargeHint)
	case r.refusal == nil:
		return r.err
	case len(r.offsets) == 0:
		return fmt.Errorf("%w: %w", queue.ErrNotQueued, r.refusal)
	default:
		return partlyQueued(r.refusal)
	}
}

func partlyQueued(err error) error {
	return fmt.Errorf("only some partitions took the request: %v", err) //nolint:errorlint // Wrapping could promise that none did.
}
