// Package kafkaadmin is the part of the harness that talks to Kafka. It stands apart from package harness so
// that tests with no use for Kafka do not link librdkafka.
package kafkaadmin

import (
	"context"
	"fmt"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const metadataTimeoutMs = 30_000

// With calls use with an admin client of some brokers, and closes the client afterwards.
func With(brokers string, use func(*kafka.AdminClient) error) error {
	admin, err := kafka.NewAdminClient(&kafka.ConfigMap{"bootstrap.servers": brokers, "log_level": 0})
	if err != nil {
		return err
	}
	defer admin.Close()
	return use(admin)
}

// DeleteTopics deletes the topics of a namespace.
func DeleteTopics(ctx context.Context, brokers, namespace string) error {
	return With(brokers, func(admin *kafka.AdminClient) error {
		topics, err := topicsOf(admin, namespace)
		if err != nil || len(topics) == 0 {
			return err
		}
		results, err := admin.DeleteTopics(ctx, topics)
		if err != nil {
			return err
		}
		for _, result := range results {
			// A broker may still list a topic that has just been deleted.
			code := result.Error.Code()
			if code != kafka.ErrNoError && code != kafka.ErrUnknownTopicOrPart {
				return fmt.Errorf("delete topic %s: %w", result.Topic, result.Error)
			}
		}
		return nil
	})
}

// DeleteGroup deletes a consumer group. It is not an error if the group does not exist, or if the broker refuses
// because the group still has members.
func DeleteGroup(ctx context.Context, brokers, group string) error {
	return With(brokers, func(admin *kafka.AdminClient) error {
		_, err := admin.DeleteConsumerGroups(ctx, []string{group})
		return err
	})
}

func topicsOf(admin *kafka.AdminClient, namespace string) ([]string, error) {
	metadata, err := admin.GetMetadata(nil, true, metadataTimeoutMs)
	if err != nil {
		return nil, err
	}
	var topics []string
	for topic := range metadata.Topics {
		if strings.HasPrefix(topic, namespace+".") {
			topics = append(topics, topic)
		}
	}
	return topics, nil
}
