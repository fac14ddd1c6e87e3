package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

// errSpreading ends an attempt that made a change, or did not yet see one. Brokers learn
// of changes one by one, so only a later attempt that finds nothing to do is success.
var errSpreading = errors.New("the brokers have not caught up with a change to the topic")

// Ensure implements queue.Queue. On a topic that is in order it only reads.
func (q *Queue) Ensure(ctx context.Context, topic string, partitions int) error {
	transient := func(err error) bool {
		return errors.Is(err, errSpreading) || errors.Is(err, queue.ErrNoTopic) || isMoving(err)
	}
	err := retry(ctx, 2*patience, transient, func() error { return q.ensure(ctx, topic, partitions) })
	if err != nil {
		return fmt.Errorf("ensure Kafka topic %s: %w", topic, err)
	}
	return nil
}

func (q *Queue) ensure(ctx context.Context, topic string, partitions int) error {
	if partitions < 1 {
		return fmt.Errorf("cannot have %d partitions", partitions)
	}
	descriptions, err := q.describeTopics(ctx, topic)
	if err != nil {
		return err
	}
	found := descriptions[0]
	switch err := translate(found.Error); {
	case errors.Is(err, queue.ErrNoTopic):
		return changed(q.create(ctx, topic, partitions))
	case err != nil:
		return err
	case len(found.Partitions) < partitions:
		return changed(q.admin.growTopic(ctx, topic, partitions))
	}
	if err := q.correct(ctx, topic, fewestReplicas(found)); err != nil {
		return err
	}
	return q.checkReady(ctx, topic, partitions)
}

func changed(err error) error {
	if err != nil {
		return err
	}
	return errSpreading
}

// create asks for every setting at once, which needs no right to alter a topic. A cluster that refuses
// is asked for the vital ones, and then for retention alone, as it may forbid naming a setting whose
// default will do. Either way, correct deals afterwards with what the topic lacks.
//
// It never asks for less. A topic that expires records would take appends even though Ensure had failed.
func (q *Queue) create(ctx context.Context, topic string, partitions int) error {
	brokers, err := q.admin.countBrokers(ctx)
	if err != nil {
		return err
	}
	replicas := min(brokers, fullReplicas)
	vital := vitalSettings(replicas)
	for _, wanted := range []settings{slices.Concat(vital, optionalSettings), vital, retentionSettings} {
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

func fewestReplicas(topic rdkafka.TopicDescription) int {
	fewest := fullReplicas
	for _, partition := range topic.Partitions {
		fewest = min(fewest, len(partition.Replicas))
	}
	return fewest
}

// correct alters the vital settings apart from the others, so that a cluster's policy
// against one of those does not leave the topic unsafe. It notes the record limit that results.
func (q *Queue) correct(ctx context.Context, topic string, replicas int) error {
	actual, err := q.admin.topicSettings(ctx, topic)
	if err != nil {
		return err
	}
	if unmet := vitalSettings(replicas).unmet(actual); len(unmet) > 0 {
		if err = q.alter(ctx, topic, unmet); isRefusal(err) {
			return fmt.Errorf("%w: set %v on it, or allow mergeq to: %w", queue.ErrUnsafe, unmet, err)
		}
		return changed(err)
	}
	actual, err = q.tryOptional(ctx, topic, actual)
	if err != nil {
		return err
	}
	q.lane(topic).noteLimit(limitOf(actual))
	return nil
}

func (q *Queue) alter(ctx context.Context, topic string, unmet settings) error {
	err := q.admin.alterTopic(ctx, topic, unmet.values())
	if err == nil {
		q.log.Info("corrected a Kafka topic's settings", "topic", topic, "settings", unmet.values())
	}
	return err
}

// checkReady returns nil when every leader answers, and the producer knows of them all.
func (q *Queue) checkReady(ctx context.Context, topic string, partitions int) error {
	if err := q.Describe(ctx, topic)[0].Err; err != nil {
		return err
	}
	producer, err := q.producers.acquire()
	if err != nil {
		return err
	}
	defer producer.release()
	leaders, err := producer.probe(ctx, topic)
	if err == nil && (len(leaders) < partitions || slices.Contains(leaders, false)) {
		return errSpreading
	}
	return err
}
