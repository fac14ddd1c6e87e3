package kafka

import (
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
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()

	// Each attempt asks only about the topics that are still failing over.
	// The error of retry is not needed, since each Log keeps its own.
	found := make(map[string]queue.Log, len(topics))
	pending := slices.Compact(slices.Sorted(slices.Values(topics)))
	_ = retry(ctx, electionTime, isFailover, func() error {
		q.tryDescribe(ctx, pending, found)
		pending = slices.DeleteFunc(pending, func(topic string) bool { return !isFailover(found[topic].Err) })
		if len(pending) > 0 {
			return errNoLeader
		}
		return nil
	})

	logs := make([]queue.Log, len(topics))
	for i, topic := range topics {
		log := found[topic]
		if log.Err != nil {
			log = queue.Log{Err: fmt.Errorf("describe Kafka topic %s: %w", topic, log.Err)}
		}
		logs[i] = log
	}
	return logs
}

// tryDescribe makes one attempt, and leaves a Log in found for each topic.
func (q *Queue) tryDescribe(ctx context.Context, topics []string, found map[string]queue.Log) {
	descriptions, err := q.describeTopics(ctx, topics...)
	// A topic that the answer leaves out keeps this error.
	var unanswered error = errNoLeader
	if err != nil {
		unanswered = err
	}
	for _, topic := range topics {
		found[topic] = queue.Log{Err: unanswered}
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

	watermarks := q.listWatermarks(ctx, partitions)
	for _, partition := range partitions {
		log := found[partition.topic]
		marks, err := watermarks.of(partition)
		log.Partitions = append(log.Partitions, marks)
		if log.Err == nil {
			log.Err = err
		}
		found[partition.topic] = log
	}
}

// A watermarkList holds the answers to the three questions that give some partitions' watermarks.
type watermarkList struct{ low, stable, high offsetList }

// listWatermarks asks the three questions side by side.
func (q *Queue) listWatermarks(ctx context.Context, partitions []partitionID) watermarkList {
	const (
		committed   = rdkafka.IsolationLevelReadCommitted
		uncommitted = rdkafka.IsolationLevelReadUncommitted
	)
	var list watermarkList
	var asking sync.WaitGroup
	asking.Go(func() { list.low = q.admin.listOffsets(ctx, partitions, rdkafka.EarliestOffsetSpec, committed) })
	asking.Go(func() { list.stable = q.admin.listOffsets(ctx, partitions, rdkafka.LatestOffsetSpec, committed) })
	list.high = q.admin.listOffsets(ctx, partitions, rdkafka.LatestOffsetSpec, uncommitted)
	asking.Wait()

	// An append between two answers looks like an open transaction. Only a stable
	// offset that is read after the high one tells them apart.
	var ambiguous []partitionID
	for _, partition := range partitions {
		marks, err := list.of(partition)
		if err == nil && marks.Stable != marks.High {
			ambiguous = append(ambiguous, partition)
		}
	}
	if len(ambiguous) > 0 {
		again := q.admin.listOffsets(ctx, ambiguous, rdkafka.LatestOffsetSpec, committed)
		for _, partition := range ambiguous {
			list.stable.answers[partition] = again.answers[partition]
		}
		list.stable.err = again.err
	}
	return list
}

// of returns one partition's watermarks. The three answers come from different moments, and
// may be out of order. Since offsets only grow, each is raised to those that belong below it.
func (l watermarkList) of(partition partitionID) (queue.Watermarks, error) {
	low, err := l.low.of(partition)
	if err != nil {
		return queue.Watermarks{}, err
	}
	stable, err := l.stable.of(partition)
	if err != nil {
		return queue.Watermarks{}, err
	}
	high, err := l.high.of(partition)
	if err != nil {
		return queue.Watermarks{}, err
	}
	return queue.Watermarks{Low: low, Stable: max(low, stable), High: max(low, stable, high)}, nil
}

// OffsetAt implements queue.Queue.
func (q *Queue) OffsetAt(ctx context.Context, topic string, partition int, at time.Time) (int64, error) {
	id := partitionID{topic, partition}
	marks, err := q.watermarks(ctx, id)
	if err != nil {
		return 0, err
	}
	// Kafka counts whole milliseconds, so the time is rounded up. It takes negative ones for special questions.
	milliseconds := max(0, at.Add(time.Millisecond-1).UnixMilli())
	spec := rdkafka.NewOffsetSpecForTimestamp(milliseconds)
	var offset int64
	err = retry(ctx, electionTime, isFailover, func() (err error) {
		offset, err = q.admin.listOffsets(ctx, []partitionID{id}, spec, rdkafka.IsolationLevelReadCommitted).of(id)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("find a time in Kafka topic %s, partition %d: %w", topic, partition, err)
	}
	if offset < 0 { // No record is that late.
		return marks.Stable, nil
	}
	return offset, nil
}

// Trim implements queue.Queue. The brokers free the disk later, by whole segments.
func (q *Queue) Trim(ctx context.Context, topic string, partition int, before int64) error {
	id := partitionID{topic, partition}
	marks, err := q.watermarks(ctx, id)
	if err != nil {
		return err
	}
	if before <= marks.Low {
		return nil
	}
	err = retry(ctx, electionTime, isFailover, func() error { return q.admin.deleteRecords(ctx, id.at(before)) })
	if err != nil {
		return fmt.Errorf("trim Kafka topic %s, partition %d, before %d: %w", topic, partition, before, err)
	}
	return nil
}

// watermarks is Describe for one partition, so that a call for each partition does not list the ends of all.
func (q *Queue) watermarks(ctx context.Context, partition partitionID) (queue.Watermarks, error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	var marks queue.Watermarks
	err := retry(ctx, electionTime, isFailover, func() (err error) {
		marks, err = q.tryWatermarks(ctx, partition)
		return err
	})
	if err != nil {
		return marks, fmt.Errorf("describe Kafka topic %s, partition %d: %w", partition.topic, partition.number, err)
	}
	return marks, nil
}

func (q *Queue) tryWatermarks(ctx context.Context, partition partitionID) (queue.Watermarks, error) {
	descriptions, err := q.describeTopics(ctx, partition.topic)
	if err != nil {
		return queue.Watermarks{}, err
	}
	if err := translate(descriptions[0].Error); err != nil {
		return queue.Watermarks{}, err
	}
	if partition.number < 0 || partition.number >= len(descriptions[0].Partitions) {
		return queue.Watermarks{}, noPartition(partition.number)
	}
	return q.listWatermarks(ctx, []partitionID{partition}).of(partition)
}
