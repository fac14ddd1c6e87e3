package stack

import (
	"context"
	"fmt"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/redis/go-redis/v9"

	"mergeq/test/harness"
	"mergeq/test/harness/kafkaadmin"
)

// Leader returns the broker that leads a table's first partition, once every replica is in sync.
// The cluster can then lose that broker and still take writes.
func (s *Stack) Leader(ctx context.Context, table string) (*harness.Daemon, error) {
	var leader *harness.Daemon
	err := kafkaadmin.With(s.Kafka.Addrs(), func(admin *kafka.AdminClient) error {
		return harness.Await(ctx, "every replica to be in sync", func(context.Context) error {
			metadata, err := admin.GetMetadata(nil, true, 5000)
			if err != nil {
				return err
			}
			if err := checkInSync(metadata); err != nil {
				return err
			}
			partitions := metadata.Topics["mergeq."+table].Partitions
			if len(partitions) == 0 {
				return fmt.Errorf("the leader of %s is not known", table)
			}
			leader = s.Kafka.Brokers[partitions[0].Leader]
			return nil
		})
	})
	return leader, err
}

func checkInSync(metadata *kafka.Metadata) error {
	for name, topic := range metadata.Topics {
		for _, p := range topic.Partitions {
			if p.Leader < 0 || len(p.Isrs) < len(p.Replicas) {
				return fmt.Errorf("partition %d of %s has leader %d and %d replicas in sync", p.ID, name, p.Leader, len(p.Isrs))
			}
		}
	}
	return nil
}

// Redis is a private Redis server whose contents can be changed. It keeps nothing over a restart.
type Redis struct {
	*harness.Daemon
	conn *redis.Client
}

func startRedis(ctx context.Context, dir string) (*Redis, error) {
	group, err := harness.StartRedis(ctx, dir, "")
	if err != nil {
		return nil, err
	}
	server := group.Servers[0]
	return &Redis{Daemon: server, conn: redis.NewClient(&redis.Options{Addr: server.Addr})}, nil
}

// Wipe removes every key, and leaves the connections open.
func (r *Redis) Wipe(ctx context.Context) error { return r.RollBack(ctx, nil) }

// Snapshot returns every key with its serialized value.
func (r *Redis) Snapshot(ctx context.Context) (map[string]string, error) {
	keys, err := r.conn.Keys(ctx, "*").Result()
	if err != nil {
		return nil, err
	}
	snapshot := map[string]string{}
	for _, key := range keys {
		value, err := r.conn.Dump(ctx, key).Result()
		if err != nil {
			return nil, err
		}
		snapshot[key] = value
	}
	return snapshot, nil
}

// RollBack returns to a snapshot in one step, as a failover to a stale replica does.
func (r *Redis) RollBack(ctx context.Context, snapshot map[string]string) error {
	_, err := r.conn.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.FlushAll(ctx)
		for key, value := range snapshot {
			tx.Restore(ctx, key, 0, value)
		}
		return nil
	})
	return err
}

func (r *Redis) close() error {
	r.Kill()
	return r.conn.Close()
}
