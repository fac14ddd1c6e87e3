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
)

// A topicState is what this process keeps for one topic, from its first use until Delete. It is safe for concurrent use.
type topicState struct {
	name   string
	writer *topicWriter
	// id is the ID that the topic was last described with, or nil.
	id atomic.Pointer[string]
	// limit is nil until the topic's record limit has been asked for.
	limit atomic.Pointer[cachedLimit]
	// largeRecordAt is when a Read last met a large record, or nil.
	largeRecordAt atomic.Pointer[time.Time]
	// compressed is set once a Read has been told that the topic is foreign, or has met a batch that it could not decompress.
	compressed atomic.Bool
	// refused has a key for each optional setting that is not to be asked for again, as "name=value".
	refused sync.Map
}

// topic returns a topic's state, and makes it if need be. The topic need not exist.
func (q *Queue) topic(name string) *topicState {
	state, ok := q.topics.Load(name)
	if !ok {
		writer := &topicWriter{topic: name, buffers: q.buffers.newTopicBuffers()}
		state, _ = q.topics.LoadOrStore(name, &topicState{name: name, writer: writer})
	}
	return state.(*topicState)
}

// describeTopics asks the cluster about some topics, and notices any that has been deleted and made again.
// It then replaces the clients, and drops what it knew of the old topic's settings.
func (q *Queue) describeTopics(ctx context.Context, names ...string) ([]rdkafka.TopicDescription, error) {
	descriptions, err := q.admin.describeTopics(ctx, names)
	for _, description := range descriptions {
		if description.Error.Code() != rdkafka.ErrNoError {
			continue
		}
		topic := q.topic(description.Name)
		id := description.TopicID.String()
		oldID := topic.id.Swap(&id)
		if oldID != nil && *oldID != id {
			topic.limit.Store(nil)
			topic.refused.Clear()
			q.resetClients()
		}
	}
	return descriptions, err
}

// resetClients makes later calls use new producers and consumers. The old ones would keep
// a deleted topic's leader epochs, and ignore its successor's leaders as outdated.
func (q *Queue) resetClients() {
	q.producers.reset()
	q.consumers.reset()
}

// errPropagating ends an attempt that made a change, or did not yet see one. Brokers learn
// of changes one by one, so only a later attempt that finds nothing to do is success.
var errPropagating = errors.New("the brokers have not caught up with a change to the topic")

func isPropagating(err error) bool { return errors.Is(err, errPropagating) }

// checkAgain takes the result of making a change, and turns success into errPropagating, so that retry looks at the topic again.
func checkAgain(err error) error {
	if err != nil {
		return err
	}
	return errPropagating
}

// Ensure implements queue.Queue. On a topic that is in order it only reads.
func (q *Queue) Ensure(ctx context.Context, topic string, partitions int) error {
	transient := func(err error) bool {
		return isPropagating(err) || errors.Is(err, queue.ErrNoTopic) || isFailover(err)
	}
	err := retry(ctx, 2*stallTimeout, transient, func() error { return q.tryEnsure(ctx, topic, partitions) })
	if err != nil {
		return fmt.Errorf("ensure Kafka topic %s: %w", topic, err)
	}
	return nil
}

// tryEnsure makes the first change that a topic needs, or returns nil if it is ready.
func (q *Queue) tryEnsure(ctx context.Context, topic string, partitions int) error {
	if partitions < 1 {
		return fmt.Errorf("cannot have %d partitions", partitions)
	}
	descriptions, err := q.describeTopics(ctx, topic)
	if err != nil {
		return err
	}
	description := descriptions[0]
	err = translate(description.Error)
	if errors.Is(err, queue.ErrNoTopic) {
		return checkAgain(q.create(ctx, topic, partitions))
	}
	if err != nil {
		return err
	}
	if len(description.Partitions) < partitions {
		return checkAgain(q.admin.growTopic(ctx, topic, partitions))
	}
	if err := q.correctSettings(ctx, q.topic(topic), fewestReplicas(description)); err != nil {
		return err
	}
	return q.checkReady(ctx, topic, partitions)
}

// create asks for every setting at once, which needs no right to alter a topic. A cluster that refuses
// is asked for the required ones, and then for retention alone, as it may forbid naming a setting whose
// default will do. Either way, correctSettings deals afterwards with what the topic lacks.
//
// It never asks for less. A topic that expires records would take appends even though Ensure had failed.
func (q *Queue) create(ctx context.Context, topic string, partitions int) error {
	brokers, err := q.admin.countBrokers(ctx)
	if err != nil {
		return err
	}
	replicas := min(brokers, fullReplicas)
	required := requiredSettings(replicas)
	all := slices.Concat(required, optionalSettings)
	for _, wanted := range []settings{all, required, retentionSettings} {
		err = q.admin.createTopic(ctx, rdkafka.TopicSpecification{
			Topic:             topic,
			NumPartitions:     partitions,
			ReplicationFactor: replicas,
			Config:            wanted.values(),
		})
		if !isRefusal(err) {
			return err
		}
	}
	if hasCode(err, rdkafka.ErrPolicyViolation, rdkafka.ErrInvalidConfig) {
		return fmt.Errorf("%w: the cluster refuses to create it with %v: %w", queue.ErrUnsafe, retentionSettings, err)
	}
	return err
}

// fewestReplicas returns the number of replicas of the partition that has fewest, counting only up to fullReplicas.
func fewestReplicas(topic rdkafka.TopicDescription) int {
	fewest := fullReplicas
	for _, partition := range topic.Partitions {
		fewest = min(fewest, len(partition.Replicas))
	}
	return fewest
}

// checkReady returns nil when every leader answers, and the producers of the first appends know of them all.
// Asking those producers also connects them.
func (q *Queue) checkReady(ctx context.Context, topic string, partitions int) error {
	if err := q.Describe(ctx, topic)[0].Err; err != nil {
		return err
	}
	if partitions > 1 {
		if err := checkLeadersKnown(ctx, q.producers.spread, topic, partitions); err != nil {
			return err
		}
	}
	return checkLeadersKnown(ctx, q.producers.immediate, topic, partitions)
}

// checkLeadersKnown returns errPropagating until a source's producer knows of all the partitions, and of a leader for each.
func checkLeadersKnown(ctx context.Context, source *producerSource, topic string, partitions int) error {
	producer, err := source.acquire()
	if err != nil {
		return err
	}
	defer producer.release()
	hasLeader, err := producer.probe(ctx, topic)
	if err != nil {
		return err
	}
	if len(hasLeader) < partitions || slices.Contains(hasLeader, false) {
		return errPropagating
	}
	return nil
}

// Delete implements queue.Queue.
func (q *Queue) Delete(ctx context.Context, topic string) error {
	transient := func(err error) bool { return isPropagating(err) || isFailover(err) }
	err := retry(ctx, 2*stallTimeout, transient, func() error { return q.tryDelete(ctx, topic) })
	if err != nil {
		return fmt.Errorf("delete Kafka topic %s: %w", topic, err)
	}
	q.mirror.forget(topic)
	q.topics.Delete(topic)
	q.resetClients()
	return nil
}

// tryDelete returns nil only when it finds the topic gone.
func (q *Queue) tryDelete(ctx context.Context, topic string) error {
	err := q.admin.deleteTopic(ctx, topic)
	if err != nil && !errors.Is(err, queue.ErrNoTopic) {
		return err
	}
	descriptions, err := q.admin.describeTopics(ctx, []string{topic})
	if err != nil {
		return err
	}
	err = translate(descriptions[0].Error)
	if errors.Is(err, queue.ErrNoTopic) {
		return nil
	}
	return checkAgain(err)
}

// Erase does nothing: the brokers remove a deleted topic's files by themselves, after file.delete.delay.ms.
func (*Queue) Erase(context.Context) error { return nil }
