package kafka

import (
	"sync"
	"time"

	"mergeq/queue"
	"mergeq/queue/internal/gather"
)

// What may wait in the producer for one topic. Its queue is shared by all topics,
// and one that is stuck must not fill it.
const (
	maxWaitingRecords = 50_000
	maxWaitingBytes   = 128 << 20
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

	mu                      sync.Mutex
	appends, records, bytes int
	// next is the wave that appends can still join, or nil.
	next *wave
	// last is closed when the latest wave is done, if that holds up others. It may be nil.
	last chan struct{}
}

func (q *Queue) lane(topic string) *lane {
	found, ok := q.lanes.Load(topic)
	if !ok {
		found, _ = q.lanes.LoadOrStore(topic, &lane{topic: topic})
	}
	return found.(*lane)
}

// join returns the wave that will carry a request, or ErrBusy. The caller holds p.
func (l *lane) join(p *producer, r *request, size int) (*wave, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.records+len(r.records) > maxWaitingRecords || l.bytes+size > maxWaitingBytes {
		return nil, queue.ErrBusy
	}
	l.appends, l.records, l.bytes = l.appends+1, l.records+len(r.records), l.bytes+size
	if l.next == nil || l.next.producer != p {
		l.next = &wave{Group: l.pace.NewGroup(), topic: l.topic, producer: p, sent: make(chan struct{}), done: make(chan struct{})}
		p.users.Add(1)
		go l.carry(l.next, l.last)
	}
	w := l.next
	w.requests, w.records = append(w.requests, r), w.records+len(r.records)
	w.Add(size)
	return w, nil
}

// carry sees a wave through. Its records keep their share of the limits even if their callers leave.
func (l *lane) carry(w *wave, ahead <-chan struct{}) {
	defer w.producer.release()
	w.Wait()
	if ahead != nil {
		select {
		case <-ahead:
		case <-time.After(maxFollow):
		}
	}
	l.mu.Lock()
	if l.next == w {
		l.next = nil
	}
	if l.last = nil; w.records >= maxInFlight {
		l.last = w.done
	}
	l.mu.Unlock()

	w.deliver()

	l.mu.Lock()
	l.pace.Saw(l.appends)
	l.appends, l.records, l.bytes = l.appends-w.Appends, l.records-w.records, l.bytes-w.Bytes
	l.mu.Unlock()
	close(w.done)
}
