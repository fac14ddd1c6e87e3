package kafka

import (
	"context"
	"log/slog"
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

// commit keeps the offsets for the next time if the request as a whole fails. A
// partition that is refused, such as one of a deleted topic, is dropped.
func (m *mirror) commit(ctx context.Context) {
	m.mu.Lock()
	topics := m.pending
	m.pending = map[string][]int64{}
	m.mu.Unlock()

	request := rdkafka.ConsumerGroupTopicPartitions{Group: m.group}
	for topic, offsets := range topics {
		for number, offset := range offsets {
			request.Partitions = append(request.Partitions, partitionID{topic, number}.at(max(0, offset)))
		}
	}
	if len(request.Partitions) == 0 {
		return
	}
	_, err := m.admin.client.AlterConsumerGroupOffsets(ctx, []rdkafka.ConsumerGroupTopicPartitions{request}, requestTimeout)
	if err != nil {
		m.log.Debug("cannot mirror offsets to Kafka", "group", m.group, "error", err)
		m.restore(topics)
	}
}

func (m *mirror) restore(topics map[string][]int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for topic, offsets := range topics {
		if _, newer := m.pending[topic]; !newer {
			m.pending[topic] = offsets
		}
	}
}

func (m *mirror) close() {
	m.stop()
	m.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), mirrorPause)
	defer cancel()
	m.commit(ctx)
}
