package kafka

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"mergeq/queue/internal/gather"
)

// Once a partition has maxInFlight records in flight, the idempotent producer sends no more, and
// its thread spins for as long as it holds any. So a wave waits up to maxFollow for such a one to end.
const (
	maxInFlight = 5
	maxFollow   = 100 * time.Millisecond
)

// A lane is the appends that are waiting for one topic.
type lane struct {
	topic string
	pace  gather.Pace
	// main and spare are the topic's parts of sharedRoom and spareRoom.
	main, spare quota
	// limit is nil until the topic's settings have been asked for.
	limit atomic.Pointer[limitReading]

	mu      sync.Mutex
	appends int
	// next is the wave that appends can still join, or nil.
	next *wave
	// ahead is the latest wave to have left, until it is done.
	ahead *wave
}

func (q *Queue) lane(topic string) *lane {
	found, ok := q.lanes.Load(topic)
	if !ok {
		found, _ = q.lanes.LoadOrStore(topic, &lane{
			topic: topic,
			main:  quota{own: newRoom(topicRoom), shared: q.room},
			spare: quota{own: newRoom(topicSpare), shared: q.spareRoom},
		})
	}
	return found.(*lane)
}

// reserve takes room for a request, which its wave gives back.
func (l *lane) reserve(ctx context.Context, cost int) (reservation, error) {
	if l.spare.tryAcquire(cost) {
		return reservation{spare: cost}, nil
	}
	return reservation{main: cost}, l.main.acquire(ctx, cost)
}

// join returns the wave that will carry a request. The caller holds p.
func (l *lane) join(p *producer, r *request, size int, reserved reservation) *wave {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.appends++
	if l.next == nil || l.next.producer != p {
		l.next = &wave{Group: l.pace.NewGroup(), topic: l.topic, producer: p, sent: make(chan struct{}), done: make(chan struct{})}
		p.users.Add(1)
		go l.carry(l.next, l.ahead)
	}
	w := l.next
	w.requests, w.records = append(w.requests, r), w.records+len(r.records)
	w.reserved.main += reserved.main
	w.reserved.spare += reserved.spare
	w.Add(size)
	return w
}

// carry sees a wave through. Its records keep their share of the limits even if their callers leave.
func (l *lane) carry(w, ahead *wave) {
	defer w.producer.release()
	w.Wait()
	if ahead != nil && ahead.records >= maxInFlight {
		select {
		case <-ahead.done:
		case <-time.After(maxFollow):
		}
	}
	l.depart(w)
	w.deliver()
	l.arrive(w)
	close(w.done)
}

// depart closes a wave to further appends.
func (l *lane) depart(w *wave) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ahead = w; l.next == w {
		l.next = nil
	}
}

// arrive gives a wave's share of the limits back.
func (l *lane) arrive(w *wave) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ahead == w {
		l.ahead = nil
	}
	l.pace.Saw(l.appends)
	l.appends -= w.Appends
	l.main.release(w.reserved.main)
	l.spare.release(w.reserved.spare)
}
