package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
	"mergeq/queue/internal/groupcommit"
)

const (
	// maxPreviousBatchWait is the longest that a produce batch waits for the one before it. See maxInFlight.
	maxPreviousBatchWait = 100 * time.Millisecond
	// reportTimeout is a last resort. librdkafka should have reported a record as timed out well before it.
	reportTimeout = stallTimeout + time.Second
	// spreadMemory is how long a topic keeps to the spread producer after a request of several partitions.
	spreadMemory = 100 * time.Millisecond
	// unknownOffset is the offset of a record whose delivery report gave none.
	unknownOffset = -1
)

var errNoReport = errors.New("the producer did not report on a record in time")

// Append implements queue.Queue.
func (q *Queue) Append(ctx context.Context, topic string, records []queue.Record) error {
	if err := q.append(ctx, topic, records); err != nil {
		return fmt.Errorf("append to Kafka topic %s: %w", topic, err)
	}
	return nil
}

// append sends records under the topic's record limit as it was last read. The brokers have the last word:
// if they refuse the records, the limit is read again, and if it has changed the records get a second try.
func (q *Queue) append(ctx context.Context, name string, records []queue.Record) error {
	if err := ctx.Err(); err != nil {
		return queue.NotQueued(err)
	}
	topic := q.topic(name)
	limit := q.recordLimit(topic, records)
	err := q.appendWithin(ctx, topic, limit, records)
	if !hasCode(err, rdkafka.ErrMsgSizeTooLarge) {
		return err
	}
	newLimit := q.readRecordLimit(topic)
	if newLimit == limit || !errors.Is(err, queue.ErrNotQueued) {
		return err
	}
	return q.appendWithin(ctx, topic, newLimit, records)
}

// appendWithin sends records so that none of them is stored if one is over the limit.
func (q *Queue) appendWithin(ctx context.Context, topic *topicState, limit int, records []queue.Record) error {
	if err := checkSizes(records, limit); err != nil {
		return queue.NotQueued(err)
	}
	if limit == unknownLimit && len(records) > 1 && largestSize(records) > safeSize {
		return q.sendLargestFirst(ctx, topic, records)
	}
	return q.send(ctx, topic, limit, records)
}

// sendLargestFirst stands in for a check against a limit that is unknown: once the
// largest record is stored, the others are sure to fit.
func (q *Queue) sendLargestFirst(ctx context.Context, topic *topicState, records []queue.Record) error {
	largest := indexOfLargest(records)
	if err := q.send(ctx, topic, unknownLimit, records[largest:largest+1]); err != nil {
		return err
	}
	others := slices.Concat(records[:largest], records[largest+1:])
	if err := q.send(ctx, topic, unknownLimit, others); err != nil {
		return partlyQueued(err)
	}
	// The offsets were set on copies, so those go back into the caller's slice.
	copy(records[:largest], others)
	copy(records[largest+1:], others[largest:])
	return nil
}

// send puts records in a produce batch, waits for their outcome, and sets their offsets.
func (q *Queue) send(ctx context.Context, topic *topicState, limit int, records []queue.Record) error {
	request := &appendRequest{records: records}
	batch, err := q.enqueue(ctx, topic.writer, limit, request)
	if err != nil {
		return queue.NotQueued(err)
	}
	select {
	case <-batch.done:
	case <-ctx.Done():
		// The caller may reuse the records' memory only once librdkafka has its copies.
		<-batch.copied
		return ctx.Err()
	}
	for i, offset := range request.offsets {
		records[i].Offset = offset
	}
	return request.outcome()
}

// enqueue adds a request to its topic's open produce batch. After an error, no producer has seen the records.
func (q *Queue) enqueue(ctx context.Context, writer *topicWriter, limit int, request *appendRequest) (*produceBatch, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	source := q.producers.choose(demand{
		limit:   limit,
		callers: writer.concurrency.Callers(),
		size:    request.size(),
		spread:  writer.shouldSpread(len(request.records)),
	})
	producer, err := source.acquire()
	if err != nil {
		return nil, err
	}
	defer producer.release()
	if err := producer.checkLeaders(ctx, writer.topic, request.records); err != nil {
		return nil, err
	}
	reserved, err := writer.buffers.reserve(ctx, bufferCost(request.records))
	if err != nil {
		return nil, err
	}
	return writer.add(producer, request, reserved), nil
}

// partlyQueued is the error of a request that may be stored in part. It keeps only the text of err, which may wrap queue.ErrNotQueued.
func partlyQueued(err error) error {
	return fmt.Errorf("only some partitions took the request: %v", err) //nolint:errorlint // Wrapping could promise that none did.
}

// An appendRequest is one Append's records on their way through a producer. The goroutine of
// its produce batch fills in the results, which the caller may read once the batch is done.
type appendRequest struct {
	records []queue.Record

	// offsets has an entry for each record that the producer took. Those are the first ones.
	offsets []int64
	// produceErr is why the producer did not take all the records.
	produceErr error
	// deliveryErr is the first failure among the records that it took.
	deliveryErr error
	// tooLarge counts the records that a broker refused for their size, and so certainly did not store.
	tooLarge int
}

// size returns the bytes in the records' values.
func (r *appendRequest) size() int {
	size := 0
	for i := range r.records {
		size += len(r.records[i].Value)
	}
	return size
}

// outcome returns the error for Append. It is queue.ErrNotQueued only if no record can have been stored.
func (r *appendRequest) outcome() error {
	taken := len(r.offsets)
	switch {
	case taken > 0 && r.tooLarge == taken:
		return queue.NotQueued(fmt.Errorf("%w: %w: %s", queue.ErrTooLarge, r.deliveryErr, tooLargeHint))
	case r.produceErr == nil:
		return r.deliveryErr
	case taken == 0:
		return queue.NotQueued(r.produceErr)
	default:
		return partlyQueued(r.produceErr)
	}
}

// A topicWriter groups the concurrent appends to one topic into produce batches. It has no
// goroutine of its own: each batch has one, and several batches may be in flight at once.
type topicWriter struct {
	topic       string
	buffers     topicBuffers
	concurrency groupcommit.Concurrency
	// spreadAt is when a request of several partitions last came, or nil.
	spreadAt atomic.Pointer[time.Time]

	// mu guards the fields below, and the contents of each batch until it is sealed.
	mu sync.Mutex
	// waiting counts the appends in all the batches that are not yet done.
	waiting int
	// open is the batch that appends can still join, or nil.
	open *produceBatch
	// lastSealed is the batch that was sealed most recently, or nil once that is done.
	lastSealed *produceBatch
}

// shouldSpread reports whether a request with some number of partitions goes to the spread producer. One with several
// always does, and for spreadMemory after it so do those with one. A produce batch has a single producer, so if the
// two kinds used different ones, a mixture of them would break into tiny batches, at half the throughput.
func (w *topicWriter) shouldSpread(partitions int) bool {
	if partitions > 1 {
		now := time.Now()
		w.spreadAt.Store(&now)
		return true
	}
	last := w.spreadAt.Load()
	return last != nil && time.Since(*last) < spreadMemory
}

// add puts a request in the open batch, and returns that. It starts a batch if none is open for this
// producer, which the caller must hold. The batch takes over the reservation.
func (w *topicWriter) add(producer *producer, request *appendRequest, reserved reservation) *produceBatch {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting++
	if w.open == nil || w.open.producer != producer {
		w.open = w.newBatch(producer)
		producer.retain()
		go w.flush(w.open, w.lastSealed)
	}
	batch := w.open
	batch.requests = append(batch.requests, request)
	batch.recordCount += len(request.records)
	batch.reserved.add(reserved)
	batch.Add(request.size())
	return batch
}

func (w *topicWriter) newBatch(producer *producer) *produceBatch {
	return &produceBatch{
		Group:    w.concurrency.NewGroup(),
		topic:    w.topic,
		producer: producer,
		copied:   make(chan struct{}),
		done:     make(chan struct{}),
	}
}

// flush is the goroutine of one batch. It runs to the end even if all the callers leave,
// so records keep their buffer space for as long as librdkafka holds them.
// previous is nil or a sealed batch, whose recordCount no longer changes and so needs no lock.
func (w *topicWriter) flush(batch, previous *produceBatch) {
	defer batch.producer.release()
	batch.Wait()
	if previous != nil && previous.recordCount >= maxInFlight {
		// The producer would only spin on these records until the previous ones are acknowledged.
		select {
		case <-previous.done:
		case <-time.After(maxPreviousBatchWait):
		}
	}
	w.seal(batch)
	batch.deliver()
	w.finish(batch)
	close(batch.done)
}

// seal closes a batch to further appends.
func (w *topicWriter) seal(batch *produceBatch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastSealed = batch
	if w.open == batch {
		w.open = nil
	}
}

// finish frees a delivered batch's buffer space, and notes how many callers the next batch should wait for.
func (w *topicWriter) finish(batch *produceBatch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lastSealed == batch {
		w.lastSealed = nil
	}
	w.concurrency.Observe(w.waiting)
	w.waiting -= batch.Appends
	w.buffers.release(batch.reserved)
}

// A produceBatch is the requests that go to a producer back to back, so that librdkafka can
// pack them into few record batches, which are what Kafka sends and stores.
type produceBatch struct {
	groupcommit.Group
	topic       string
	producer    *producer
	requests    []*appendRequest
	recordCount int
	reserved    reservation
	// copied is closed when the batch has finished reading its callers' records.
	copied chan struct{}
	// done is closed when the requests have their results.
	done chan struct{}
}

// deliver hands the records to the producer, and waits for their delivery reports.
func (b *produceBatch) deliver() {
	// The channel can hold every report, because one goroutine sends all of a client's, and must never block.
	reports := make(chan rdkafka.Event, b.recordCount)
	deliveries := b.produce(reports)
	close(b.copied)
	awaitReports(reports, deliveries)

	for _, request := range b.requests {
		if request.produceErr != nil || request.deliveryErr != nil {
			b.producer.markUnhealthy(b.topic)
			return
		}
	}
}

// produce copies each request's records into the producer, up to the first of that request's
// that it refuses. It returns a delivery for each record that was taken.
func (b *produceBatch) produce(reports chan rdkafka.Event) []delivery {
	// Neither slice may move: librdkafka gets pointers into the first, and the requests get parts of the second.
	deliveries := make([]delivery, b.recordCount)
	offsets := make([]int64, b.recordCount)
	taken := 0
	for _, request := range b.requests {
		first := taken
		for i := range request.records {
			deliveries[taken] = delivery{request: request, index: i}
			err := b.producer.produce(b.topic, &request.records[i], &deliveries[taken], reports)
			if err != nil {
				request.produceErr = err
				break
			}
			taken++
		}
		request.offsets = offsets[first:taken]
	}
	return deliveries[:taken]
}

// awaitReports completes every delivery, from its report or else with errNoReport.
func awaitReports(reports <-chan rdkafka.Event, deliveries []delivery) {
	timeout := time.NewTimer(reportTimeout)
	defer timeout.Stop()
	pending := len(deliveries)
	for pending > 0 {
		select {
		case event := <-reports:
			report, ok := event.(*rdkafka.Message)
			if !ok {
				continue
			}
			// A retry that the broker knew for a duplicate succeeds, with some negative number for its offset.
			offset := max(unknownOffset, int64(report.TopicPartition.Offset))
			report.Opaque.(*delivery).complete(offset, translate(report.TopicPartition.Error))
			pending--
		case <-timeout.C:
			for i := range deliveries {
				deliveries[i].complete(unknownOffset, errNoReport)
			}
			return
		}
	}
}

// A delivery is one record that a producer has taken. It comes back as the Opaque of the record's delivery report.
type delivery struct {
	// request is nil once the delivery is complete.
	request *appendRequest
	// index is the record's place in the request.
	index int
}

// complete stores a record's result in its request. Only the first call counts.
func (d *delivery) complete(offset int64, err error) {
	request := d.request
	if request == nil {
		return
	}
	d.request = nil
	request.offsets[d.index] = offset
	if err == nil {
		return
	}
	if request.deliveryErr == nil {
		request.deliveryErr = err
	}
	if hasCode(err, rdkafka.ErrMsgSizeTooLarge) {
		request.tooLarge++
	}
}
