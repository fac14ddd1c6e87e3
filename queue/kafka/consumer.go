package kafka

import (
	"fmt"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// A consumer reads one partition at a time, from an offset that it is told.
type consumer struct {
	client *rdkafka.Consumer
	met    map[partitionID]bool
}

func (c *consumer) assign(partition partitionID, offset int64) error {
	if !c.met[partition] {
		// Left to itself, librdkafka may take a second to look up a new topic, and minutes for a new partition.
		if _, err := c.client.GetMetadata(&partition.topic, false, int(probeTimeout.Milliseconds())); err != nil {
			return fmt.Errorf("no broker answers: %w", err)
		}
		c.met[partition] = true
	}
	return c.client.Assign([]rdkafka.TopicPartition{partition.at(offset)})
}

// unassign stops fetching. librdkafka marks all that it fetched as outdated, end-of-partition
// events included, but frees them only when polled.
func (c *consumer) unassign() error {
	err := c.client.Unassign()
	for c.client.Poll(0) != nil { //nolint:revive // Polling is the work.
	}
	return err
}

// position is past the last record or transaction marker that was polled, and negative before the first.
func (c *consumer) position(partition partitionID) (int64, error) {
	positions, err := c.client.Position([]rdkafka.TopicPartition{partition.at(0)})
	if err != nil {
		return 0, err
	}
	return int64(positions[0].Offset), nil
}
