package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

// electionTime is how long a request is retried for while a leader moves.
const electionTime = 2 * time.Second

// Describe implements queue.Queue.
func (q *Queue) Describe(ctx context.Context, topics ...string) []queue.Log {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	found := make(map[string]queue.Log, len(topics))
	pending := slices.Compact(slices.Sorted(slices.Values(topics)))
	_ = retry(ctx, electionTime, isMoving, func() error { // Each log keeps its own error.
		q.describe(ctx, pending, found)
		pending = slices.DeleteFunc(pending, func(topic string) bool { return !isMoving(found[topic].Err) })
		if len(pending) > 0 {
			return errNoLeader
		}
		return nil
	})
	logs := make([]queue.Log, len(topics))
	for i, topic := range topics {
		if logs[i] = found[topic]; logs[i].Err != nil {
			logs[i] = queue.Log{Err: fmt.Errorf("describe Kafka topic %s: %w", topic, logs[i].Err)}
		}
	}
	return logs
}

// describe makes one attempt, and leaves a Log in found for each topic.
func (q *Queue) describe(ctx context.Context, topics []string, found map[string]queue.Log) {
	descriptions, err := q.describeTopics(ctx, topics...)
	for _, topic := range topics {
		found[topic] = queue.Log{Err: cmp.Or[error](err, errNoLeader)}
	}
	var partitions []partitionID
	for _, topic := range descriptions {
		found[topic.Name] = queue.Log{ID: topic.TopicID.String(), Err: translate(topic.Error)}
		for number := range topic.Partitions {
			partitions = append(partitions, partitionID{topic.Name, number})
		}
	}
	if len(partitions) == 0 {
		return
	}
	ends := q.listEnds(ctx, partitions)
	for _, partition := range partitions {
		log := found[partition.topic]
		marks, err := ends.of(partition)
		log.Partitions, log.Err = append(log.Partitions, marks), cmp.Or(log.Err, err)
		found[partition.topic] = log
	}
}

// describeTopics also notices a topic that was made again. It then replaces the clients, and
// drops what it knew of the old topic's settings.
func (q *Queue) describeTopics(ctx context.Context, topics ...string) ([]rdkafka.TopicDescription, error) {
	descriptions, err := q.admin.describeTopics(ctx, topics)
	for _, topic := range descriptions {
		if topic.Error.Code() != rdkafka.ErrNoError {
			continue
		}
		id := topic.TopicID.String()
		if old, seen := q.topicIDs.Swap(topic.Name, id); seen && old != id {
			q.lane(topic.Name).limit.Store(nil)
			q.forgetRefusals(topic.Name)
			q.resetClients()
		}
	}
	return descriptions, err
}

// resetClients makes later calls use new producers and consumers. The old ones would keep
// a deleted topic's leader epochs, and ignore its successor's leaders as outdated.
func (q *Queue) resetClients() {
	q.producers.reset()
	q.lingering.reset()
	q.smallBatches.reset()
	q.glances.reset()
	q.drains.reset()
	q.large.reset()
}

type ends struct{ low, stable, high offsetList }

func (q *Queue) listEnds(ctx context.Context, partitions []partitionID) (e ends) {
	const committed, uncommitted = rdkafka.IsolationLevelReadCommitted, rdkafka.IsolationLevelReadUncommitted
	var group sync.WaitGroup
	group.Go(func() { e.low = q.admin.listOffsets(ctx, partitions, rdkafka.EarliestOffsetSpec, committed) })
	group.Go(func() { e.stable = q.admin.listOffsets(ctx, partitions, rdkafka.LatestOffsetSpec, committed) })
	e.high = q.admin.listOffsets(ctx, partitions, rdkafka.LatestOffsetSpec, uncommitted)
	group.Wait()

	// An append between two answers looks like an open transaction. Only a stable
	// offset that is read after the high one tells them apart.
	unsettled := slices.DeleteFunc(slices.Clone(partitions), func(partition partitionID) bool {
		marks, err := e.of(partition)
		return err != nil || marks.Stable == marks.High
	})
	if len(unsettled) > 0 {
		again := q.admin.listOffsets(ctx, unsettled, rdkafka.LatestOffsetSpec, committed)
		for _, partition := range unsettled {
			e.stable.answers[partition] = again.answers[partition]
		}
		e.stable.err = again.err
	}
	return e
}

// of orders a partition's three answers, which come from different moments. Offsets only grow.
func (e ends) of(partition partitionID) (queue.Watermarks, error) {
	low, lowErr := e.low.of(partition)
	stable, stableErr := e.stable.of(partition)
	high, highErr := e.high.of(partition)
	marks := queue.Watermarks{Low: low, Stable: max(low, stable), High: max(low, stable, high)}
	return marks, cmp.Or(lowErr, stableErr, highErr)
}
