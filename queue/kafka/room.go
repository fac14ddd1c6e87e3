package kafka

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"mergeq/queue"
)

const (
	// sharedRoom bounds the copies of records that the producers hold, for all topics together.
	sharedRoom = 64 << 20
	// topicRoom is one topic's part. A topic that is stuck leaves the others room for the largest record.
	topicRoom = sharedRoom - maxRecord
	// spareRoom is beside sharedRoom, which two stuck topics can fill. Each topic may take only
	// topicSpare of it, so the small requests of healthy topics go on until 16 topics are stuck.
	spareRoom  = 8 << 20
	topicSpare = spareRoom / 16
	// recordCost is about what a record takes beside its bytes, in librdkafka and here.
	recordCost = 512
	// roomWait is how long an append waits in each room. Healthy brokers make space far sooner.
	roomWait = time.Second
)

// A room is a number of bytes that appends take in order of arrival.
type room struct{ free *semaphore.Weighted }

func newRoom(size int) room { return room{semaphore.NewWeighted(int64(size))} }

// acquire returns queue.ErrBusy if no space is made in time.
func (r room) acquire(ctx context.Context, cost int) error {
	if r.free.TryAcquire(int64(cost)) { // This spares most appends a timer.
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, roomWait, queue.ErrBusy)
	defer cancel()
	if r.free.Acquire(ctx, int64(cost)) != nil {
		return context.Cause(ctx)
	}
	return nil
}

func (r room) release(cost int) { r.free.Release(int64(cost)) }

// A quota is a topic's part of a room that all topics share.
type quota struct{ own, shared room }

func (q quota) tryAcquire(cost int) bool {
	if !q.own.free.TryAcquire(int64(cost)) {
		return false
	}
	if !q.shared.free.TryAcquire(int64(cost)) {
		q.own.release(cost)
		return false
	}
	return true
}

func (q quota) acquire(ctx context.Context, cost int) error {
	if err := q.own.acquire(ctx, cost); err != nil {
		return err
	}
	if err := q.shared.acquire(ctx, cost); err != nil {
		q.own.release(cost)
		return err
	}
	return nil
}

func (q quota) release(cost int) {
	q.own.release(cost)
	q.shared.release(cost)
}

// A reservation is the bytes that some requests hold of their topic's two quotas.
type reservation struct{ main, spare int }

// costOf returns the room that a request needs. One that is larger than its topic's room takes all of it.
func costOf(records []queue.Record) int {
	cost := 0
	for i := range records {
		cost += len(records[i].Value) + len(records[i].IdempotencyKey) + recordCost
	}
	return min(cost, topicRoom)
}
