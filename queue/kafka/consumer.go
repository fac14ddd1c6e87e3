package kafka

import (
	"fmt"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// maxKnownPartitions is how many partitions a consumer may learn of before it is replaced.
// librdkafka keeps some kilobytes for each, read or not, for as long as the consumer lives.
const maxKnownPartitions = 1024

// A consumer reads some partitions of one topic at a time, from offsets that it is told.
type consumer struct {
	client *rdkafka.Consumer
	// known has the number of partitions of each topic that was looked up, and knownTotal their sum.
	known      map[string]int
	knownTotal int
}

func (c *consumer) assign(topic string, spans spanSet) error {
	last := 0
	for partition := range spans {
		last = max(last, partition)
	}
	// Left to itself, librdkafka may take a second to look up a new topic, and minutes for a new partition.
	if last >= c.known[topic] {
		if _, err := c.lookUp(topic); err != nil {
			return err
		}
	}
	return c.client.Assign(starts(topic, spans))
}

// lookUp refreshes the consumer's view of a topic, and returns the leader of each partition.
func (c *consumer) lookUp(topic string) ([]int32, error) {
	metadata, err := c.client.GetMetadata(&topic, false, int(probeTimeout.Milliseconds()))
	if err != nil {
		return nil, fmt.Errorf("no broker answers: %w", err)
	}
	partitions := metadata.Topics[topic].Partitions
	c.knownTotal += len(partitions) - c.known[topic]
	c.known[topic] = len(partitions)
	leaders := make([]int32, len(partitions))
	for _, partition := range partitions {
		if int(partition.ID) < len(leaders) {
			leaders[partition.ID] = partition.Leader
		}
	}
	return leaders, nil
}

func (c *consumer) knowsTooMuch() bool { return c.knownTotal > maxKnownPartitions }

// drop stops fetching one partition.
func (c *consumer) drop(partition partitionID) error {
	return c.client.IncrementalUnassign([]rdkafka.TopicPartition{partition.at(0)})
}

// unassign stops fetching. librdkafka marks all that it fetched as outdated, end-of-partition
// events included, but frees them only when polled. After an error the consumer is unfit for use.
func (c *consumer) unassign() error {
	if err := c.client.Unassign(); err != nil {
		return err
	}
	for {
		switch event := c.client.Poll(0).(type) {
		case nil:
			return nil
		case rdkafka.Error:
			// librdkafka does not report the same failure of a connection twice in
			// a row, so the next read would wait for this response in silence.
			if event.Code() == rdkafka.ErrBadMsg {
				return event
			}
		}
	}
}

// positions are past the last record or transaction marker that was polled, and negative before the first.
func (c *consumer) positions(topic string, spans spanSet) ([]rdkafka.TopicPartition, error) {
	return c.client.Position(starts(topic, spans))
}

func starts(topic string, spans spanSet) []rdkafka.TopicPartition {
	list := make([]rdkafka.TopicPartition, 0, len(spans))
	for _, partition := range spans.partitions() {
		list = append(list, partitionID{topic, partition}.at(spans[partition].From))
	}
	return list
}
