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

// mirrorPause is the least time between commits, and how long one waits for the group's coordinator.
const mirrorPause = time.Second

var mirrorProperties = rdkafka.ConfigMap{"session.timeout.ms": int(mirrorPause.Milliseconds())}

// Mirror implements queue.Queue, by committing to the consumer group.
func (q *Queue) Mirror(topic string, offsets []int64) { q.mirror.set(topic, offsets) }

// A mirror commits the newest offsets of all topics together, in the background.
//
// It commits as a consumer. The admin client's AlterConsumerGroupOffsets aborts the process
// if the coordinator moves during the request, on an assertion in librdkafka 2.14.1.
type mirror struct {
	client *rdkafka.Consumer
	group  string
	log    *slog.Logger
	// wake tells run that there are pending offsets.
	wake    chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup

	// mu guards pending, which has each topic's newest offsets that are not yet committed.
	mu      sync.Mutex
	pending map[string][]int64
}

func newMirror(clients *clientFactory, log *slog.Logger) (*mirror, error) {
	client, err := clients.newConsumer(mirrorProperties)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	m := &mirror{
		client:  client,
		group:   clients.group,
		log:     log,
		wake:    make(chan struct{}, 1),
		stop:    stop,
		pending: map[string][]int64{},
	}
	m.running.Go(func() { m.run(ctx) })
	return m, nil
}

func (m *mirror) set(topic string, offsets []int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pending[topic] = slices.Clone(offsets)
	m.signal()
}

func (m *mirror) forget(topic string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.pending, topic)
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
			m.commit()
		case <-ctx.Done():
		}
		select {
		case <-time.After(mirrorPause):
		case <-ctx.Done():
		}
	}
}

// commit sends the pending offsets. They are kept for another try after an outage, but not after a refusal.
func (m *mirror) commit() {
	topics := m.takePending()
	var partitions []rdkafka.TopicPartition
	for topic, offsets := range topics {
		for number, offset := range offsets {
			partitions = append(partitions, partitionID{topic, number}.at(max(0, offset)))
		}
	}
	if len(partitions) == 0 {
		return
	}
	_, err := m.client.CommitOffsets(partitions)
	for m.client.Poll(0) != nil { //nolint:revive // Error events pile up unless they are polled.
	}
	if err == nil {
		return
	}
	m.log.Debug("cannot mirror offsets to Kafka", "group", m.group, "error", err)
	permanent := isRefusal(err) || hasCode(err, rdkafka.ErrUnknownTopicOrPart, rdkafka.ErrUnknownMemberID)
	if !permanent {
		m.restorePending(topics)
	}
}

func (m *mirror) takePending() map[string][]int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	topics := m.pending
	m.pending = map[string][]int64{}
	return topics
}

func (m *mirror) restorePending(topics map[string][]int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.Copy(topics, m.pending) // What was set meanwhile is newer.
	m.pending = topics
	m.signal()
}

func (m *mirror) close() {
	m.stop()
	m.running.Wait()
	m.commit()
	_ = m.client.Close() // It has joined no group, so it has none to leave.
}
