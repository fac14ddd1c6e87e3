package kafka

import (
	"context"
	"errors"
	"fmt"

	"mergeq/queue"
)

// Erase does nothing: the brokers remove a deleted topic's files by themselves, after file.delete.delay.ms.
func (*Queue) Erase(context.Context) error { return nil }

// Delete implements queue.Queue.
func (q *Queue) Delete(ctx context.Context, topic string) error {
	transient := func(err error) bool { return errors.Is(err, errSpreading) || isMoving(err) }
	err := retry(ctx, 2*patience, transient, func() error { return q.delete(ctx, topic) })
	if err != nil {
		return fmt.Errorf("delete Kafka topic %s: %w", topic, err)
	}
	q.forget(topic)
	return nil
}

// delete returns nil only when it finds the topic gone.
func (q *Queue) delete(ctx context.Context, topic string) error {
	if err := q.admin.deleteTopic(ctx, topic); err != nil && !errors.Is(err, queue.ErrNoTopic) {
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
	return changed(err)
}

// forget drops what this process knows of a topic that is gone.
func (q *Queue) forget(topic string) {
	q.mirror.forget(topic)
	q.lanes.Delete(topic)
	q.topicIDs.Delete(topic)
	q.largeSeen.Delete(topic)
	q.forgetRefusals(topic)
	q.resetClients()
}
