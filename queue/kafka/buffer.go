package kafka

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"mergeq/queue"
)

// The producers keep a copy of each record until it is delivered, outside Go's heap. So an append first reserves
// space in one of two buffers, which are only counts of bytes. No topic may take the whole of either.
const (
	// mainBufferBytes is the size of the main buffer, for all topics together.
	mainBufferBytes = 64 << 20
	// topicMainBytes is the most of it that one topic may hold. One that is stuck leaves the others space for the largest record.
	topicMainBytes = mainBufferBytes - maxRecord

	// spareBufferBytes is the size of the spare buffer, which exists because two stuck topics can fill the main one.
	spareBufferBytes = 8 << 20
	// topicSpareBytes is the most of it that one topic may hold. Healthy topics' small requests go on until 16 topics are stuck.
	topicSpareBytes = spareBufferBytes / 16

	// recordOverhead is about what a record takes beside its bytes, in librdkafka and here.
	recordOverhead = 512
	// bufferWait is how long an append waits at each limit. Healthy brokers make space far sooner.
	bufferWait = time.Second
)

// bufferCost returns the space that a request needs. One that is larger than a topic may hold takes all of that.
func bufferCost(records []queue.Record) int {
	cost := 0
	for i := range records {
		cost += len(records[i].Value) + len(records[i].IdempotencyKey) + recordOverhead
	}
	return min(cost, topicMainBytes)
}

// sharedBuffers has the two buffers' limits for all topics together.
type sharedBuffers struct{ main, spare bufferLimit }

func newSharedBuffers() sharedBuffers {
	return sharedBuffers{main: newBufferLimit(mainBufferBytes), spare: newBufferLimit(spareBufferBytes)}
}

// newTopicBuffers returns a new topic's quotas.
func (s sharedBuffers) newTopicBuffers() topicBuffers {
	return topicBuffers{
		main:  bufferQuota{topic: newBufferLimit(topicMainBytes), shared: s.main},
		spare: bufferQuota{topic: newBufferLimit(topicSpareBytes), shared: s.spare},
	}
}

// topicBuffers has one topic's quota of each buffer.
type topicBuffers struct{ main, spare bufferQuota }

// reserve takes space in the spare buffer if that needs no wait, and otherwise waits for the main one.
func (b topicBuffers) reserve(ctx context.Context, cost int) (reservation, error) {
	if b.spare.tryAcquire(cost) {
		return reservation{spare: cost}, nil
	}
	if err := b.main.acquire(ctx, cost); err != nil {
		return reservation{}, err
	}
	return reservation{main: cost}, nil
}

func (b topicBuffers) release(reserved reservation) {
	b.main.release(reserved.main)
	b.spare.release(reserved.spare)
}

// A reservation is the bytes that some requests hold in each buffer.
type reservation struct{ main, spare int }

func (r *reservation) add(other reservation) {
	r.main += other.main
	r.spare += other.spare
}

// A bufferQuota is a topic's part of one buffer. Bytes count against both limits, or neither.
type bufferQuota struct{ topic, shared bufferLimit }

func (q bufferQuota) tryAcquire(bytes int) bool {
	if !q.topic.tryAcquire(bytes) {
		return false
	}
	if !q.shared.tryAcquire(bytes) {
		q.topic.release(bytes)
		return false
	}
	return true
}

func (q bufferQuota) acquire(ctx context.Context, bytes int) error {
	if err := q.topic.acquire(ctx, bytes); err != nil {
		return err
	}
	if err := q.shared.acquire(ctx, bytes); err != nil {
		q.topic.release(bytes)
		return err
	}
	return nil
}

func (q bufferQuota) release(bytes int) {
	q.topic.release(bytes)
	q.shared.release(bytes)
}

// A bufferLimit is a number of bytes, which appends take in order of arrival.
type bufferLimit struct{ free *semaphore.Weighted }

func newBufferLimit(bytes int) bufferLimit { return bufferLimit{semaphore.NewWeighted(int64(bytes))} }

func (l bufferLimit) tryAcquire(bytes int) bool { return l.free.TryAcquire(int64(bytes)) }

// acquire returns queue.ErrBusy if the bytes are not free within bufferWait.
func (l bufferLimit) acquire(ctx context.Context, bytes int) error {
	if l.tryAcquire(bytes) { // This spares most appends a timer.
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, bufferWait, queue.ErrBusy)
	defer cancel()
	if l.free.Acquire(ctx, int64(bytes)) != nil {
		return context.Cause(ctx)
	}
	return nil
}

func (l bufferLimit) release(bytes int) { l.free.Release(int64(bytes)) }
