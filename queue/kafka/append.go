package kafka

import (
	"context"
	"fmt"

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

func (q *Queue) append(ctx context.Context, topic string, records []queue.Record) error {
	r := &request{records: records}
	w, err := q.admit(ctx, topic, r)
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
func (q *Queue) admit(ctx context.Context, topic string, r *request) (*wave, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	size := 0
	for i := range r.records {
		n := len(r.records[i].Value)
		if n > queue.MaxValue {
			return nil, fmt.Errorf("a record of %d bytes is over the limit of %d", n, queue.MaxValue)
		}
		size += n
	}
	l, producers := q.lane(topic), q.producers
	if shouldLinger(l.pace.Callers(), size) {
		producers = q.lingering
	}
	p, err := producers.acquire()
	if err != nil {
		return nil, err
	}
	defer p.release()
	if err := p.check(ctx, topic, r.records); err != nil {
		return nil, err
	}
	reserved, err := l.reserve(ctx, costOf(r.records))
	if err != nil {
		return nil, err
	}
	return l.join(p, r, size, reserved), nil
}

// A request is one Append's records on their way through the producer.
type request struct {
	records []queue.Record
	// offsets has one for each record that the producer took.
	offsets []int64
	// refusal is why the producer did not take them all, and err why one that it took failed.
	refusal, err error
}

func (r *request) outcome() error {
	switch {
	case r.refusal == nil:
		return r.err
	case len(r.offsets) == 0:
		return fmt.Errorf("%w: %w", queue.ErrNotQueued, r.refusal)
	default:
		return fmt.Errorf("only some partitions took the request: %v", r.refusal) //nolint:errorlint // ErrBusy would promise that none did.
	}
}
