package kafka

import (
	"encoding/binary"
	"strings"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/zeebo/xxh3"

	"mergeq/queue"
)

// idempotencyHeader is how other producers give an idempotency key.
const idempotencyHeader = "idempotency-key"

// The key of one of our records is a prefix that names its format, some numbers of 8 bytes each, and
// then any digest, a space and the idempotency key. Headers would do, but the client takes far longer to read them.
const (
	// format1Prefix is followed by the producer's id and the sequence number. Such keys are only read.
	format1Prefix = "\x00mergeq"
	// format2Prefix is followed by the producer's id, the sequence number, the revision and a hash of the value.
	format2Prefix = "\x02mergeq"

	// These are where the parts of a key start. Format 1 has no revision, so its digest starts at revisionAt.
	producerAt = len(format2Prefix)
	sequenceAt = producerAt + 8
	revisionAt = sequenceAt + 8
	hashAt     = revisionAt + 8
	requestAt  = hashAt + 8
)

// maxKeySize returns the most bytes that toMessage puts in a record's key.
func maxKeySize(record *queue.Record) int {
	return requestAt + len(record.Digest) + 1 + len(record.IdempotencyKey)
}

// toMessage encodes a record. The message shares the record's value, and leaves the time to the broker.
func toMessage(topic string, record *queue.Record, producerID, sequence uint64) rdkafka.Message {
	key := make([]byte, 0, maxKeySize(record))
	key = append(key, format2Prefix...)
	key = binary.BigEndian.AppendUint64(key, producerID)
	key = binary.BigEndian.AppendUint64(key, sequence)
	key = binary.BigEndian.AppendUint64(key, record.Revision)
	key = binary.BigEndian.AppendUint64(key, xxh3.Hash(record.Value))
	if record.IdempotencyKey != "" || record.Digest != "" {
		key = append(key, record.Digest...)
		key = append(key, ' ')
		key = append(key, record.IdempotencyKey...)
	}
	return rdkafka.Message{TopicPartition: partitionID{topic, record.Partition}.at(0), Key: key, Value: record.Value}
}

// toRecord decodes a message of any producer. The record takes over the message's memory.
func toRecord(message *rdkafka.Message) queue.Record {
	record := queue.Record{
		Partition:    int(message.TopicPartition.Partition),
		Offset:       int64(message.TopicPartition.Offset),
		Time:         message.Timestamp.UTC(),
		ProducerTime: message.TimestampType != rdkafka.TimestampLogAppendTime,
		Value:        message.Value,
	}
	decodeKey(message.Key, &record)
	for _, header := range message.Headers {
		if header.Key == idempotencyHeader {
			record.IdempotencyKey = string(header.Value)
		}
	}
	return record
}

// decodeKey sets the fields that one of our keys holds, in a record that has its value. Another producer's key is kept as it is.
func decodeKey(key []byte, record *queue.Record) {
	var request []byte
	switch {
	case len(key) >= requestAt && string(key[:producerAt]) == format2Prefix:
		// A tool that copies records may keep a key and change its value, which no definition has then accepted.
		if binary.BigEndian.Uint64(key[hashAt:]) == xxh3.Hash(record.Value) {
			record.Revision = binary.BigEndian.Uint64(key[revisionAt:])
		}
		request = key[requestAt:]
	case len(key) >= revisionAt && string(key[:producerAt]) == format1Prefix:
		request = key[revisionAt:]
	default:
		record.Key = key
		return
	}
	record.Producer = binary.BigEndian.Uint64(key[producerAt:])
	record.Sequence = binary.BigEndian.Uint64(key[sequenceAt:])
	record.Digest, record.IdempotencyKey, _ = strings.Cut(string(request), " ")
}
