package kafka

import (
	"encoding/binary"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

const (
	idempotencyHeader = "idempotency-key"
	digestHeader      = "mergeq-digest"

	// Our records' key is keyPrefix, a sender and a sequence number. A header would
	// do, but the client takes far longer to read one, which slows drains of small records.
	keyPrefix = "\x00mergeq"
	keyLength = len(keyPrefix) + 16
)

var order = binary.BigEndian

// toMessage leaves the time to the broker.
func toMessage(topic string, record *queue.Record, sender, sequence uint64) rdkafka.Message {
	message := rdkafka.Message{
		TopicPartition: partitionID{topic, record.Partition}.at(0),
		Key:            order.AppendUint64(order.AppendUint64(append(make([]byte, 0, keyLength), keyPrefix...), sender), sequence),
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
	if key := message.Key; len(key) == keyLength && string(key[:len(keyPrefix)]) == keyPrefix {
		record.Key, record.Sender, record.Sequence = nil, order.Uint64(key[keyLength-16:]), order.Uint64(key[keyLength-8:])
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
