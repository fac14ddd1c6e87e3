package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mergeq/queue"
	"mergeq/queue/internal/memory"
)

const (
	// maxGlance is the longest span that is read with small fetches.
	maxGlance = 32
	// largeMode is how long a topic is read through the large consumer after it has shown a large record.
	largeMode = 10 * time.Second
)

// Read implements queue.Queue.
func (q *Queue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	r, err := q.newReader(topic, spans)
	if err != nil {
		return fmt.Errorf("read Kafka topic %s: %w", topic, err)
	}
	defer r.close()
	for len(r.unread) > 0 {
		if err := r.fetch(ctx); err != nil {
			return fmt.Errorf("read Kafka topic %s, %v: %w", topic, r.unread, err)
		}
		for i := range r.chunk.records {
			if err := visit(r.chunk.records[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// A reader is one Read. It fetches all its spans through one consumer at a time, and changes
// to another kind of consumer when the records turn out not to suit it. See profiles.go.
type reader struct {
	queue  *Queue
	topic  string
	unread spanSet
	// pool lends the consumer, unless the topic has large records.
	pool *pool
	// cursor is nil while no consumer is leased.
	cursor *cursor
	// chunk is what the last fetch brought.
	chunk chunk
	// slot is held while the chunk is large.
	slot memory.Slot
	// leaders has the broker of each partition, once a large fetch has needed them.
	leaders []int32
}

func (q *Queue) newReader(topic string, spans []queue.Span) (*reader, error) {
	r := &reader{queue: q, topic: topic, unread: spanSet{}, pool: q.glances, slot: q.slots.NewSlot()}
	for _, span := range spans {
		if span.From >= span.To {
			continue
		}
		if span.From < 0 || span.Partition < 0 { // librdkafka would take these for "latest" or "any".
			return nil, fmt.Errorf("%w: partition %d, offset %d", queue.ErrOutOfRange, span.Partition, span.From)
		}
		if r.unread[span.Partition] != nil {
			return nil, fmt.Errorf("partition %d has two spans", span.Partition)
		}
		r.unread[span.Partition] = &span
		if span.To-span.From > maxGlance {
			r.pool = q.drains
		}
	}
	return r, nil
}

// fetch replaces the chunk with the next one, which may be empty.
func (r *reader) fetch(ctx context.Context) error {
	r.chunk.reset()
	r.slot.Release()
	if err := ctx.Err(); err != nil {
		return err
	}
	if r.queue.hasLargeRecords(r.topic) {
		return r.fetchLarge(ctx)
	}
	err := r.fetchOrdinary(ctx)
	if errors.Is(err, errBadResponse) {
		// Most likely it was too large. If it was damaged instead, the large consumer fails on it too.
		r.queue.sawLargeRecord(r.topic)
		r.closeCursor()
		return nil
	}
	return err
}

// fetchOrdinary keeps the consumer, which fetches ahead while the chunk is visited. It gives
// it back with the last record, however long the caller then takes over the chunk.
func (r *reader) fetchOrdinary(ctx context.Context) error {
	if r.cursor == nil {
		lease, err := r.pool.acquire(ctx)
		if err != nil {
			return err
		}
		r.cursor = r.newCursor(lease)
		if err := r.cursor.start(r.unread.partitions()); err != nil {
			return err
		}
	}
	for !r.cursor.done() && !r.chunk.exceeds(r.pool.profile) {
		if err := r.cursor.next(ctx, &r.chunk); err != nil {
			return err
		}
		if r.outgrewGlances() {
			r.pool = r.queue.drains
			r.closeCursor()
			return nil
		}
	}
	if r.cursor.done() {
		r.closeCursor()
	}
	return nil
}

// outgrewGlances reports whether small fetches would take a round trip for each of many records.
// A broker lets only one partition of a fetch exceed the limit for a partition.
func (r *reader) outgrewGlances() bool {
	const few = 2
	return r.pool == r.queue.glances && r.chunk.largest > glanceProfile.partitionBytes && len(r.unread) > few
}

// fetchLarge takes one turn on the large consumer, which all Reads share. It asks only
// one broker, since each could answer with a record of the largest size.
func (r *reader) fetchLarge(ctx context.Context) error {
	r.closeCursor()
	if err := r.slot.Acquire(ctx); err != nil {
		return err
	}
	lease, err := r.queue.large.acquire(ctx)
	if err != nil {
		return err
	}
	r.cursor = r.newCursor(lease)
	defer r.closeCursor()
	partitions, err := r.partitionsOfOneLeader()
	if err != nil {
		return err
	}
	if err := r.cursor.start(partitions); err != nil {
		return err
	}
	for !r.cursor.done() && !r.chunk.exceeds(largeProfile) {
		if err := r.cursor.next(ctx, &r.chunk); err != nil {
			return err
		}
	}
	if r.chunk.largest > memory.Ordinary {
		r.queue.sawLargeRecord(r.topic)
	}
	if r.chunk.bytes <= memory.Ordinary {
		r.slot.Release()
	}
	return nil
}

func (r *reader) partitionsOfOneLeader() ([]int, error) {
	all := r.unread.partitions()
	if len(all) == 1 {
		return all, nil
	}
	if r.leaders == nil {
		leaders, err := r.cursor.consumer.lookUp(r.topic)
		if err != nil {
			return nil, err
		}
		r.leaders = leaders
	}
	return sameLeader(all, r.leaders), nil
}

// sameLeader returns the first of some sorted partitions, and those that are known to share its leader.
func sameLeader(partitions []int, leaders []int32) []int {
	first := partitions[0]
	same := []int{first}
	for _, partition := range partitions[1:] {
		if partition < len(leaders) && leaders[partition] == leaders[first] {
			same = append(same, partition)
		}
	}
	return same
}

func (r *reader) newCursor(lease *lease) *cursor {
	return &cursor{queue: r.queue, topic: r.topic, unread: r.unread, lease: lease, consumer: lease.Value()}
}

func (r *reader) closeCursor() {
	if r.cursor != nil {
		r.cursor.close()
		r.cursor = nil
	}
}

func (r *reader) close() {
	r.closeCursor()
	r.slot.Release()
}

func (q *Queue) sawLargeRecord(topic string) { q.largeSeen.Store(topic, time.Now()) }

func (q *Queue) hasLargeRecords(topic string) bool {
	seen, ok := q.largeSeen.Load(topic)
	return ok && time.Since(seen.(time.Time)) < largeMode
}

// A chunk is the records that are fetched together, and then visited together.
type chunk struct {
	records []queue.Record
	// bytes is the size of all the records, and largest the size of the largest.
	bytes, largest int
}

func (c *chunk) add(record queue.Record) {
	size := len(record.Value) + len(record.Key) + len(record.IdempotencyKey)
	c.records = append(c.records, record)
	c.bytes += size
	c.largest = max(c.largest, size)
}

func (c *chunk) exceeds(p profile) bool {
	return len(c.records) >= p.chunkRecords || c.bytes >= p.chunkBytes
}

// reset keeps the slice, but lets the garbage collector have the records.
func (c *chunk) reset() {
	clear(c.records)
	*c = chunk{records: c.records[:0]}
}
