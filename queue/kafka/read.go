package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
	"mergeq/queue/internal/memory"
)

const (
	// maxSmallSpan is the longest span that is read through a small consumer.
	maxSmallSpan = 32
	// largeRecordTTL is how long a topic is read through the large consumer after it has shown a large record.
	largeRecordTTL = 10 * time.Second
	// pollTimeout is how soon a cancelled read stops. A poll returns at once when a record arrives.
	pollTimeout = 50 * time.Millisecond
	// checkSpansAfter is the silence after which a cursor asks whether its spans still exist.
	checkSpansAfter = 250 * time.Millisecond
)

// errBadResponse is for a response that is above the consumer's limit, or damaged. librdkafka has one code for both.
var errBadResponse = errors.New("cannot take a broker's response")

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

// A reader is the state of one Read, and belongs to its goroutine. It fetches all its spans through one consumer
// at a time, and changes to another kind when the records turn out not to suit it. See consumerProfile.
type reader struct {
	queue  *Queue
	topic  *topicState
	unread spanSet
	// pool is the small or the medium one. It lends the consumer, unless the topic has large records.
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
	if errors.Is(err, errBadResponse) {
		// Most likely it was too large. If it was damaged instead, the large consumer fails on it too.
		r.topic.noteLargeRecord()
		r.closeCursor()
		return nil
	}
	return err
}

// fetchOrdinary fills the chunk through a small or medium consumer. It keeps the consumer between chunks, to fetch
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

// fetchLarge fills the chunk through the large consumer, and gives that back at once, since all Reads share it.
// It asks only one broker, since each could answer with a record of the largest size.
func (r *reader) fetchLarge(ctx context.Context) error {
	r.closeCursor()
	if err := r.slot.Acquire(ctx); err != nil {
		return err
	}
	if err := r.openCursor(ctx, r.queue.consumers.large); err != nil {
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
	for !r.cursor.done() && !r.chunk.isFull(largeProfile) {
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
		text += fmt.Sprintf(", and %d more partitions", len(s)-1)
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

// A cursor polls a leased consumer for some spans, and moves their starts forward as it goes.
//
// Transaction markers and aborted records use offsets but are never delivered, so waiting
// for a span's last offset could hang. Instead a span's start follows three kinds of
// evidence: records, the end of the partition, and the consumer's position.
type cursor struct {
	queue    *Queue
	topic    string
	lease    *lease
	consumer *consumer
	// unread is the reader's set, and assigned the part of it that the consumer is fetching.
	// Both point to the same spans, and the cursor removes a finished span from both.
	unread, assigned spanSet
	// advances counts the times that a span's start has moved.
	advances int
	// lastErr is the last error that librdkafka is retrying by itself. It explains a timeout.
	lastErr error
	// stoppedEarly is set once a span has ended before its partition did, so that unwanted records may be on their way.
	stoppedEarly bool
	// broken is set if the consumer must not be used again.
	broken bool
}

// start begins to fetch the unread spans of some partitions.
func (c *cursor) start(partitions []int) error {
	c.assigned = make(spanSet, len(partitions))
	for _, partition := range partitions {
		c.assigned[partition] = c.unread[partition]
	}
	if err := c.consumer.assign(c.topic, c.assigned); err != nil {
		c.broken = true
		return err
	}
	return nil
}

func (c *cursor) done() bool { return len(c.assigned) == 0 }

// next polls until a span has advanced, and adds the record that it passed, if any, to a chunk.
// Only time spent in here counts as silence, so a slow visit is never taken for a dead broker.
func (c *cursor) next(ctx context.Context, into *chunk) error {
	advancesBefore := c.advances
	var silentSince time.Time
	checkedSpans := false
	for {
		event := c.consumer.client.Poll(int(pollTimeout.Milliseconds()))
		if err := c.handle(ctx, event, into); err != nil {
			return err
		}
		if c.advances > advancesBefore {
			return nil
		}

		if silentSince.IsZero() {
			silentSince = time.Now()
		}
		silence := time.Since(silentSince)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case silence > stallTimeout:
			return c.giveUp()
		case silence > checkSpansAfter && !checkedSpans:
			checkedSpans = true
			if err := c.checkSpansExist(ctx); err != nil {
				return err
			}
		}
	}
}

func (c *cursor) handle(ctx context.Context, event rdkafka.Event, into *chunk) error {
	switch event := event.(type) {
	case *rdkafka.Message:
		return c.handleMessage(event, into)
	case rdkafka.PartitionEOF:
		return c.handleEOF(ctx, event)
	case rdkafka.Error:
		return c.handleError(event)
	case nil: // The poll timed out.
		return c.followPositions()
	}
	return nil
}

func (c *cursor) handleMessage(message *rdkafka.Message, into *chunk) error {
	if message.TopicPartition.Error != nil {
		return translate(message.TopicPartition.Error)
	}
	span := c.assigned[int(message.TopicPartition.Partition)]
	offset := int64(message.TopicPartition.Offset)
	if span == nil || offset < span.From {
		return nil
	}
	if offset < span.To {
		into.add(toRecord(message))
	}
	return c.advance(span, offset+1)
}

func (c *cursor) handleEOF(ctx context.Context, end rdkafka.PartitionEOF) error {
	span := c.assigned[int(end.Partition)]
	if span == nil {
		return nil
	}
	if int64(end.Offset) < span.To {
		// The log may have lost its end, or a new leader may only be catching up.
		return c.checkSpansExist(ctx)
	}
	return c.advance(span, span.To)
}

// handleError passes over only the errors about connections and about the unused group.
// Any other ends the fetch, because after a damaged record batch librdkafka would go on to the next.
func (c *cursor) handleError(err rdkafka.Error) error {
	switch err.Code() {
	case rdkafka.ErrTransport, rdkafka.ErrAllBrokersDown, rdkafka.ErrResolve, rdkafka.ErrTimedOut,
		rdkafka.ErrSsl, rdkafka.ErrAuthentication, rdkafka.ErrGroupAuthorizationFailed, rdkafka.ErrUnknownPartition:
		c.lastErr = c.queue.clients.redact(err)
		return nil
	case rdkafka.ErrBadMsg:
		c.broken = true // The consumer would not report this again. See consumer.discardEvents.
		return fmt.Errorf("%w: %w", errBadResponse, err)
	}
	return translate(err)
}

// followPositions advances the spans over transaction markers, which polling consumes without an event.
func (c *cursor) followPositions() error {
	positions, err := c.consumer.positions(c.topic, c.assigned)
	if err != nil {
		return err
	}
	for _, position := range positions {
		span := c.assigned[int(position.Partition)]
		if err := c.advance(span, int64(position.Offset)); err != nil {
			return err
		}
	}
	return nil
}

// advance moves a span's start forward to an offset. It stops fetching a
// finished span, whose later records would take the others' space in each fetch.
func (c *cursor) advance(span *queue.Span, offset int64) error {
	if offset <= span.From {
		return nil
	}
	span.From = offset
	c.advances++
	if span.From < span.To {
		return nil
	}

	delete(c.unread, span.Partition)
	delete(c.assigned, span.Partition)
	partition := partitionID{c.topic, span.Partition}
	if !c.consumer.endsAt(partition, span.To) {
		c.stoppedEarly = true
	}
	if c.done() {
		return nil // The cursor is closed next, which stops all fetching.
	}
	return c.consumer.pause(partition)
}

// checkSpansExist returns an error only if the log certainly lacks some of the assigned
// offsets. To a consumer, a deleted topic or a log that has lost its end looks like silence.
func (c *cursor) checkSpansExist(ctx context.Context) error {
	log := c.queue.Describe(ctx, c.topic)[0]
	if errors.Is(log.Err, queue.ErrNoTopic) {
		return log.Err
	}
	if log.Err != nil {
		return nil //nolint:nilerr // An outage proves nothing about the log.
	}
	for number, span := range c.assigned {
		if number >= len(log.Partitions) {
			return noPartition(number)
		}
		marks := log.Partitions[number]
		if span.From < marks.Low || span.To > marks.High {
			return fmt.Errorf("%w: partition %d holds %d to %d", queue.ErrOutOfRange, number, marks.Low, marks.High)
		}
	}
	return nil
}

// giveUp returns the error for a stalled read. It has the consumer discarded, in case that is at fault.
func (c *cursor) giveUp() error {
	c.broken = true
	if c.lastErr != nil {
		return fmt.Errorf("no progress for %v: %w", stallTimeout, c.lastErr)
	}
	return fmt.Errorf("no progress for %v", stallTimeout)
}

// close gives the consumer back to its pool, or destroys it.
func (c *cursor) close() {
	switch {
	case c.broken || c.consumer.knownPartitions > maxKnownPartitions:
		c.lease.Destroy()
	case c.done() && !c.stoppedEarly && !c.consumer.takesLarge:
		// This is the usual small update. A fetch in flight can bring only what was
		// appended during its round trip, which is not worth another round trip to free.
		c.releaseAfter(c.consumer.unassign)
	default:
		// The Read does not wait for this round trip, but closing the pool does.
		go c.releaseAfter(c.consumer.unassignAfterFetches)
	}
}

func (c *cursor) releaseAfter(unassign func() error) {
	if err := unassign(); err != nil {
		c.lease.Destroy()
		return
	}
	c.lease.Release()
}
