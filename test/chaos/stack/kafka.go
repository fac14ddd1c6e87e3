package stack

import (
	"context"
	"errors"
	"fmt"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/test/harness"
)

// Leader returns the broker that leads a table's first partition, once the cluster can afford to lose it.
func (s *Stack) Leader(ctx context.Context, table string) (leader *harness.Process, err error) {
	admin, err := kafka.NewAdminClient(&kafka.ConfigMap{"bootstrap.servers": s.Kafka.Addrs(), "log_level": 0})
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	err = Await(ctx, "every replica to be in sync", func(context.Context) error {
		metadata, err := admin.GetMetadata(nil, true, 5000)
		if err != nil {
			return err
		}
		partitions := metadata.Topics["mergeq."+table].Partitions
		if err := inSync(metadata); err != nil || len(partitions) == 0 {
			return errors.Join(err, fmt.Errorf("the leader of %s is not known", table))
		}
		leader = s.Kafka.Brokers[partitions[0].Leader]
		return nil
	})
	return leader, err
}

func inSync(metadata *kafka.Metadata) error {
	for name, topic := range metadata.Topics {
		for _, p := range topic.Partitions {
			if p.Leader < 0 || len(p.Isrs) < len(p.Replicas) {
				return fmt.Errorf("partition %d of %s has leader %d and %d replicas in sync", p.ID, name, p.Leader, len(p.Isrs))
			}
		}
	}
	return nil
}
