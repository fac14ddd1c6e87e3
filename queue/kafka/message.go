package kafka

import (
	"encoding/binary"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

const (
	idempotencyHeader = "idempotency-key"
	senderHeader      = "mergeq-sender"
	digestHeader      = "mergeq-digest"
)

var order = binary.BigEndian

// toMessage leaves the time to the broker.
func toMessage(topic string, record *queue.Record, sender, sequence uint64) rdkafka.Message {
	message := rdkafka.Message{
		TopicPartition: partitionID{topic, record.Partition}.at(0),
		Key:            record.Key,
		Value:          record.Value,
		Headers:        []rdkafka.Header{{Key: senderHeader, Value: order.AppendUint64(order.AppendUint64(make([]byte, 0, 16), sender), sequence)}},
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
		case senderHeader:
			if len(header.Value) == 16 {
				record.Sender, record.Sequence = order.Uint64(header.Value), order.Uint64(header.Value[8:])
			}
		case digestHeader:
			record.Digest = string(header.Value)
		}
	}
	return record
}
