package kafka

import (
	"context"
	"fmt"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

// OffsetAt implements queue.Queue.
func (q *Queue) OffsetAt(ctx context.Context, topic string, partition int, at time.Time) (int64, error) {
	id := partitionID{topic, partition}
	marks, err := q.watermarks(ctx, id)
	if err != nil {
		return 0, err
	}
	// Kafka counts whole milliseconds, and takes negative ones for special questions.
	spec := rdkafka.NewOffsetSpecForTimestamp(max(0, at.Add(time.Millisecond-1).UnixMilli()))
	var offset int64
	err = retry(ctx, electionTime, isMoving, func() (err error) {
		offset, err = q.admin.listOffsets(ctx, []partitionID{id}, spec, rdkafka.IsolationLevelReadCommitted).of(id)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("find a time in Kafka topic %s, partition %d: %w", topic, partition, err)
	}
	if offset < 0 {
		return marks.Stable, nil
	}
	return offset, nil
}

// Trim implements queue.Queue. The brokers free the disk later, by whole segments.
func (q *Queue) Trim(ctx context.Context, topic string, partition int, before int64) error {
	id := partitionID{topic, partition}
	marks, err := q.watermarks(ctx, id)
	if err != nil || before <= marks.Low {
		return err
	}
	err = retry(ctx, electionTime, isMoving, func() error { return q.admin.deleteRecords(ctx, id.at(before)) })
	if err != nil {
		return fmt.Errorf("trim Kafka topic %s, partition %d, before %d: %w", topic, partition, before, err)
	}
	return nil
}

// watermarks is Describe for one partition, so that a call for each partition does not list the ends of all.
func (q *Queue) watermarks(ctx context.Context, partition partitionID) (queue.Watermarks, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var marks queue.Watermarks
	err := retry(ctx, electionTime, isMoving, func() (err error) {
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
	return q.listEnds(ctx, []partitionID{partition}).of(partition)
}
