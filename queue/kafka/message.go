package kafka

import (
	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

const (
	idempotencyHeader = "idempotency-key"
	digestHeader      = "mergeq-digest"
)

// toMessage leaves the time to the broker.
func toMessage(topic string, record *queue.Record) rdkafka.Message {
	message := rdkafka.Message{
		TopicPartition: partitionID{topic, record.Partition}.at(0),
		Key:            record.Key,
		Value:          record.Value,
	}
	if record.IdempotencyKey != "" {
		message.Headers = append(message.Headers, rdkafka.Header{Key: idempotencyHeader, Value: []byte(record.IdempotencyKey)})
	}
	if record.Digest != "" {
		message.Headers = append(message.Headers, rdkafka.Header{Key: digestHeader, Value: []byte(record.Digest)})
	}
	return message
}

func toRecord(message *rdkafka.Message) queue.Record {
	record := queue.Record{
		Partition:    int(message.TopicPartition.Partition),
		Offset:       int64(message.TopicPartition.Offset),
		Time:         message.Timestamp.UTC(),
		ProducerTime: message.TimestampType != rdkafka.TimestampLogAppendTime,
		Key:          message.Key,
		Value:        message.Value,
	}
	for _, header := range message.Headers {
		switch header.Key {
		case idempotencyHeader:
			record.IdempotencyKey = string(header.Value)
		case digestHeader:
			record.Digest = string(header.Value)
		}
	}
	return record
}
