package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/internal/plural"
	"mergeq/queue"
	"mergeq/queue/internal/memory"
)

const (
	// maxSmallSpan is the longest span that is read through a small consumer.
	maxSmallSpan = 32
	// largeRecordTTL is how long a topic is read through the large consumer after it has shown a large record.
	largeRecordTTL = 10 * time.Second
)

// errBadResponse is for a response that is above the consumer's limit, or damaged. librdkafka has one code for both.
var errBadResponse = errors.New("cannot take a broker's response")

// Read implements queue.Queue.
func (q *Queue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	if queue.IsForeignRead(ctx) {
		q.topic(topic).compressed.Store(true)
	}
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

// A reader is the state of one Read, and belongs to its goroutine. It fetches all its spans through one consumer
// at a time, and changes to another kind when the records turn out not to suit it. See consumerProfile.
type reader struct {
	queue  *Queue
	topic  *topicState
	unread spanSet
	// pool is the small, the medium or the compressed one. It lends the consumer, unless the topic has large records.
	pool *consumerPool
	// cursor is nil while no consumer is leased.
	cursor *cursor
	// chunk is what the last fetch brought.
	chunk chunk
	// slot is held while the chunk is large, or may become so.
	slot memory.Slot
	// leaders has the broker of each partition, once a large fetch has needed them.
	leaders []int32
}

func (q *Queue) newReader(topic string, spans []queue.Span) (*reader, error) {
	r := &reader{queue: q, topic: q.topic(topic), unread: spanSet{}, pool: q.consumers.small, slot: q.slots.NewSlot()}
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
		if span.To-span.From > maxSmallSpan {
			r.pool = q.consumers.medium
		}
	}
	if r.topic.compressed.Load() {
		r.pool = q.consumers.compressed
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
	if r.topic.hasLargeRecords() {
		return r.fetchLarge(ctx)
	}
	err := r.fetchOrdinary(ctx)
	if errors.Is(err, queue.ErrUnreadable) {
		// The topic has compressed batches, which need the consumers whose fetches are bounded for them.
		r.topic.compressed.Store(true)
		r.pool = r.queue.consumers.compressed
	}
	if errors.Is(err, errBadResponse) || errors.Is(err, queue.ErrUnreadable) {
		// The response was most likely too large for this consumer, so the next fetch uses the large one.
		// If it was damaged instead, that consumer fails on it too, and the Read ends with its error.
		r.topic.noteLargeRecord()
		r.closeCursor()
		return nil
	}
	return err
}

// fetchOrdinary fills the chunk through a consumer of r.pool. It keeps the consumer between chunks, to fetch
// ahead during the visits. It gives it back with the last record, however long the caller then takes over the chunk.
func (r *reader) fetchOrdinary(ctx context.Context) error {
	if r.cursor == nil {
		if err := r.openCursor(ctx, r.pool); err != nil {
			return err
		}
		if err := r.cursor.start(r.unread.partitions()); err != nil {
			return err
		}
	}
	for !r.cursor.done() && !r.chunk.isFull(r.pool.profile) {
		if err := r.cursor.next(ctx, &r.chunk); err != nil {
			return err
		}
		if r.outgrewSmallConsumer() {
			r.pool = r.queue.consumers.medium
			r.closeCursor()
			return nil
		}
	}
	if r.cursor.done() {
		r.closeCursor()
	}
	return nil
}

// outgrewSmallConsumer reports whether a small consumer would take a round trip for each of many records.
// That is because a broker lets only one partition of a fetch exceed the limit for a partition.
func (r *reader) outgrewSmallConsumer() bool {
	const fewSpans = 2
	return r.pool == r.queue.consumers.small && r.chunk.largest > smallProfile.partitionBytes && len(r.unread) > fewSpans
}

// fetchLarge fills the chunk through the large or the one-batch consumer, and gives that back at once, since all Reads share it.
// It asks only one broker, since each could answer with a record of the largest size.
func (r *reader) fetchLarge(ctx context.Context) error {
	r.closeCursor()
	if err := r.slot.Acquire(ctx); err != nil {
		return err
	}
	pool := r.queue.consumers.large
	if r.topic.compressed.Load() {
		pool = r.queue.consumers.oneBatch
	}
	if err := r.openCursor(ctx, pool); err != nil {
		return err
	}
	defer r.closeCursor()

	partitions, err := r.partitionsOfOneLeader()
	if err != nil {
		return err
	}
	if err := r.cursor.start(partitions); err != nil {
		return err
	}
	for !r.cursor.done() && !r.chunk.isFull(pool.profile) {
		if err := r.cursor.next(ctx, &r.chunk); err != nil {
			return err
		}
	}

	if r.chunk.largest > memory.LargeBytes {
		r.topic.noteLargeRecord()
	}
	if r.chunk.bytes <= memory.LargeBytes {
		r.slot.Release()
	}
	return nil
}

// partitionsOfOneLeader returns some of the unread partitions, all on one broker. It needs an open cursor.
func (r *reader) partitionsOfOneLeader() ([]int, error) {
	all := r.unread.partitions()
	if len(all) == 1 {
		return all, nil
	}
	if r.leaders == nil {
		leaders, err := r.cursor.consumer.lookUpLeaders(r.topic.name)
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

// openCursor leases a consumer, which closeCursor gives back.
func (r *reader) openCursor(ctx context.Context, pool *consumerPool) error {
	lease, err := pool.acquire(ctx)
	if err != nil {
		return err
	}
	r.cursor = &cursor{queue: r.queue, topic: r.topic.name, unread: r.unread, lease: lease, consumer: lease.Value()}
	return nil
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

func (t *topicState) noteLargeRecord() { t.largeRecordAt.Store(new(time.Now())) }

func (t *topicState) hasLargeRecords() bool {
	seenAt := t.largeRecordAt.Load()
	return seenAt != nil && time.Since(*seenAt) < largeRecordTTL
}

// A spanSet is what is left of a Read's spans, by partition. None of them is empty.
type spanSet map[int]*queue.Span

func (s spanSet) partitions() []int { return slices.Sorted(maps.Keys(s)) }

// starts returns the first offset of each span, in librdkafka's form.
func (s spanSet) starts(topic string) []rdkafka.TopicPartition {
	starts := make([]rdkafka.TopicPartition, 0, len(s))
	for _, partition := range s.partitions() {
		starts = append(starts, partitionID{topic, partition}.at(s[partition].From))
	}
	return starts
}

// String says where a Read stands, for its errors.
func (s spanSet) String() string {
	if len(s) == 0 {
		return "after its last record"
	}
	first := s[s.partitions()[0]]
	text := fmt.Sprintf("partition %d, offsets %d to %d", first.Partition, first.From, first.To)
	if len(s) > 1 {
		text += ", and " + plural.Count(len(s)-1, "more partition")
	}
	return text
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

func (c *chunk) isFull(profile consumerProfile) bool {
	return len(c.records) >= profile.chunkRecords || c.bytes >= profile.chunkBytes
}

// reset keeps the slice, but lets the garbage collector have the records.
func (c *chunk) reset() {
	clear(c.records)
	*c = chunk{records: c.records[:0]}
}
