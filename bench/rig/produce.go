package rig

import (
	"context"
	"encoding/binary"
	"strconv"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/google/uuid"

	"mergeq/bench/workload"
)

// Produce appends each write to the topic as a record of its own, many times
// faster than one request a write would. If keyed, each has an idempotency key.
func (s Services) Produce(ctx context.Context, topic string, w workload.Workload, keyed bool) error {
	producer, err := kafka.NewProducer(&kafka.ConfigMap{
		"bootstrap.servers":            s.Kafka,
		"enable.idempotence":           true,
		"linger.ms":                    50,
		"queue.buffering.max.messages": 0,
		// A lost record fails the check of the table, so reports would only cost time.
		"go.delivery.reports": false,
		"log_level":           3,
	})
	if err != nil {
		return err
	}
	defer producer.Close()

	sequences := make([]uint64, w.Partitions)
	for write, value := range w.Batches(1) {
		record := kafka.Message{
			TopicPartition: kafka.TopicPartition{Topic: &topic, Partition: int32(w.Partition(write))},
			Value:          value,
		}
		// The key is as in mergeq's own records, since an update pays for reading it.
		sequences[w.Partition(write)]++
		record.Key = binary.BigEndian.AppendUint64([]byte("\x00mergeq-sender-"), sequences[w.Partition(write)])
		if keyed {
			record.Key = append(record.Key, " "+IdempotencyKey(write)...)
		}
		if err := producer.Produce(&record, nil); err != nil {
			return err
		}
	}
	return Poll(ctx, 0, func() (bool, error) { return producer.Flush(100) == 0, nil })
}

// IdempotencyKey returns the key of the request that starts with the write.
// Like most real keys, it is a UUID that follows no order.
func IdempotencyKey(write int) string {
	return uuid.NewSHA1(uuid.Nil, []byte(strconv.Itoa(write))).String()
}
