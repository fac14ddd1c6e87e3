package kafka

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// mirrorPause is the least time between commits, and the most that Close waits for the last.
const mirrorPause = time.Second

// Mirror implements queue.Queue, by committing to the consumer group.
func (q *Queue) Mirror(topic string, offsets []int64) { q.mirror.set(topic, offsets) }

// A mirror commits the newest offsets of all topics together, in the background.
type mirror struct {
	admin   *admin
	group   string
	log     *slog.Logger
	wake    chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	pending map[string][]int64
}

func newMirror(admin *admin, group string, log *slog.Logger) *mirror {
	ctx, stop := context.WithCancel(context.Background())
	m := &mirror{admin: admin, group: group, log: log, wake: make(chan struct{}, 1), stop: stop, pending: map[string][]int64{}}
	m.running.Go(func() { m.run(ctx) })
	return m
}

func (m *mirror) set(topic string, offsets []int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pending[topic] = slices.Clone(offsets)
	m.signal()
}

func (m *mirror) signal() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *mirror) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-m.wake:
			m.commit(ctx)
		case <-ctx.Done():
		}
		select {
		case <-time.After(mirrorPause):
		case <-ctx.Done():
		}
	}
}

// commit tries again later after an outage, but not after a refusal.
func (m *mirror) commit(ctx context.Context) {
	topics := m.take()
	var partitions []rdkafka.TopicPartition
	for topic, offsets := range topics {
		for number, offset := range offsets {
			partitions = append(partitions, partitionID{topic, number}.at(max(0, offset)))
		}
	}
	if len(partitions) == 0 {
		return
	}
	if err := m.admin.commitOffsets(ctx, m.group, partitions); err != nil {
		m.log.Debug("cannot mirror offsets to Kafka", "group", m.group, "error", err)
		if !isRefusal(err) {
			m.restore(topics)
		}
	}
}

func (m *mirror) take() map[string][]int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	topics := m.pending
	m.pending = map[string][]int64{}
	return topics
}

func (m *mirror) restore(topics map[string][]int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.Copy(topics, m.pending) // What was set meanwhile is newer.
	m.pending = topics
	m.signal()
}

func (m *mirror) close() {
	m.stop()
	m.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), mirrorPause)
	defer cancel()
	m.commit(ctx)
}
