package kafka

import (
	"fmt"
	"slices"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// maxKnownPartitions is how many partitions a consumer may learn of before it is replaced.
// librdkafka keeps some kilobytes for each, read or not, for as long as the consumer lives.
const maxKnownPartitions = 1024

// A consumer reads some partitions of one topic at a time, from offsets that it is told.
// Never assign it a logical offset: librdkafka may finish that look-up during a later read, and skip its records.
type consumer struct {
	client *rdkafka.Consumer
	// takesLarge is set if a response may hold a record of any size.
	takesLarge bool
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

// pause stops fetching one partition. It stays assigned, so that polling frees what was fetched of it.
func (c *consumer) pause(partition partitionID) error {
	return c.client.Pause([]rdkafka.TopicPartition{partition.at(0)})
}

// endsAt reports whether the last response showed a partition to end at an offset. It asks no broker.
func (c *consumer) endsAt(partition partitionID, offset int64) bool {
	_, high, err := c.client.GetWatermarkOffsets(partition.topic, int32(partition.number))
	return err == nil && high == offset
}

// unassign stops fetching, and frees what has arrived. After an error the consumer is unfit for use.
//
// librdkafka puts the answer to a fetch that is still in flight in the partition's
// own queue, where no poll finds it until that partition is assigned again.
func (c *consumer) unassign() error {
	partitions, err := c.client.Assignment()
	if err != nil {
		return err
	}
	if err := c.client.Unassign(); err != nil {
		return err
	}
	// A pause would outlast the assignment.
	if err := c.client.Resume(partitions); err != nil {
		return err
	}
	return c.discardEvents()
}

// unassignAfterFetches is an unassign that leaves nothing behind, and takes a round trip.
func (c *consumer) unassignAfterFetches() error {
	partitions, err := c.client.Assignment()
	if err != nil {
		return err
	}
	if err := c.client.Pause(partitions); err != nil {
		return err
	}
	if err := c.awaitFetches(partitions); err != nil {
		return err
	}
	return c.unassign()
}

// awaitFetches asks the partitions' leaders a cheap question. A broker answers in order, so earlier fetches end first.
func (c *consumer) awaitFetches(partitions []rdkafka.TopicPartition) error {
	ends := slices.Clone(partitions)
	for i := range ends {
		ends[i].Offset = rdkafka.OffsetEnd
	}
	_, err := c.client.OffsetsForTimes(ends, int(probeTimeout.Milliseconds()))
	return err
}

// discardEvents frees what librdkafka has marked as outdated, end-of-partition events included.
func (c *consumer) discardEvents() error {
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
