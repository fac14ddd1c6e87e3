package kafka

import (
	"encoding/binary"
	"strings"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

const (
	// idempotencyHeader is how other producers give an idempotency key.
	idempotencyHeader = "idempotency-key"

	// Our records' key is keyPrefix, a sender and a sequence number, and then any digest, a space and
	// the idempotency key. Headers would do, but the client takes far longer to read them.
	keyPrefix = "\x00mergeq"
	senderAt  = len(keyPrefix)
	numberAt  = senderAt + 8
	requestAt = numberAt + 8
)

var order = binary.BigEndian

// toMessage leaves the time to the broker.
func toMessage(topic string, record *queue.Record, sender, sequence uint64) rdkafka.Message {
	key := append(make([]byte, 0, requestAt+len(record.Digest)+1+len(record.IdempotencyKey)), keyPrefix...)
	key = order.AppendUint64(order.AppendUint64(key, sender), sequence)
	if record.IdempotencyKey != "" || record.Digest != "" {
		key = append(append(append(key, record.Digest...), ' '), record.IdempotencyKey...)
	}
	return rdkafka.Message{TopicPartition: partitionID{topic, record.Partition}.at(0), Key: key, Value: record.Value}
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
	if key := message.Key; len(key) >= requestAt && string(key[:senderAt]) == keyPrefix {
		record.Key, record.Sender, record.Sequence = nil, order.Uint64(key[senderAt:]), order.Uint64(key[numberAt:])
		record.Digest, record.IdempotencyKey, _ = strings.Cut(string(key[requestAt:]), " ")
	}
	for _, header := range message.Headers {
		if header.Key == idempotencyHeader {
			record.IdempotencyKey = string(header.Value)
		}
	}
	return record
}
