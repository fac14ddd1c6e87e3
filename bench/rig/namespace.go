package rig

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/redis/go-redis/v9"
)

// Namespace returns a new prefix for topics, which are deleted with the rig.
func (r *Rig) Namespace() string {
	namespace := Name()
	r.Defer(func(ctx context.Context) error {
		return r.WithKafka(func(admin *kafka.AdminClient) error {
			// mergeq shows its offsets to lag tools as this group, if it got to update.
			_, err := admin.DeleteConsumerGroups(ctx, []string{namespace})
			return errors.Join(err, deleteTopics(ctx, admin, namespace))
		})
	})
	return namespace
}

// WithKafka lends use an admin client.
func (s Services) WithKafka(use func(*kafka.AdminClient) error) error {
	admin, err := kafka.NewAdminClient(&kafka.ConfigMap{"bootstrap.servers": s.Kafka, "log_level": 3})
	if err != nil {
		return err
	}
	defer admin.Close()
	return use(admin)
}

func deleteTopics(ctx context.Context, admin *kafka.AdminClient, namespace string) error {
	cluster, err := admin.GetMetadata(nil, true, 30_000)
	if err != nil {
		return err
	}
	var topics []string
	for topic := range cluster.Topics {
		if strings.HasPrefix(topic, namespace) {
			topics = append(topics, topic)
		}
	}
	if len(topics) == 0 {
		return nil
	}
	results, err := admin.DeleteTopics(ctx, topics)
	for _, result := range results {
		if result.Error.Code() != kafka.ErrNoError {
			return fmt.Errorf("delete topic %s: %w", result.Topic, result.Error)
		}
	}
	return err
}

func (s Services) deleteKeys(ctx context.Context, namespace string) error {
	options, err := redis.ParseURL(s.Redis)
	if err != nil {
		return err
	}
	client := redis.NewClient(options)
	keys, err := client.Keys(ctx, "*"+namespace+"*").Result()
	if len(keys) > 0 {
		err = client.Del(ctx, keys...).Err()
	}
	return errors.Join(err, client.Close())
}
