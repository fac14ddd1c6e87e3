package kafka

import "sync"

// What may wait in the producer for one topic. Its queue is shared by all topics,
// and one that is stuck must not fill it.
const (
	maxWaitingRecords = 50_000
	maxWaitingBytes   = 128 << 20
)

// An allowance counts what is waiting for one topic.
type allowance struct {
	mu             sync.Mutex
	records, bytes int
}

func (q *Queue) allowance(topic string) *allowance {
	found, ok := q.waiting.Load(topic)
	if !ok {
		found, _ = q.waiting.LoadOrStore(topic, &allowance{})
	}
	return found.(*allowance)
}

// take reports whether there was room.
func (a *allowance) take(records, bytes int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.records+records > maxWaitingRecords || a.bytes+bytes > maxWaitingBytes {
		return false
	}
	a.records += records
	a.bytes += bytes
	return true
}

func (a *allowance) giveBack(records, bytes int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.records -= records
	a.bytes -= bytes
}
