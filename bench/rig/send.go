package rig

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"net/http"
	"strconv"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/google/uuid"

	"mergeq/bench/load"
	"mergeq/bench/workload"
	"mergeq/client"
	"mergeq/test/harness"
	"mergeq/test/harness/kafkaadmin"
)

// Requests returns the workload as requests of size writes, for a plan whose URL is that of the tables.
func Requests(w workload.Workload, size int) []load.Request { return RequestsFrom(w, 0, size) }

// RequestsFrom is Requests without the writes before start.
func RequestsFrom(w workload.Workload, start, size int) []load.Request {
	var requests []load.Request
	path := "/" + w.Table + "/writes"
	for _, body := range w.BatchesFrom(start, size) {
		requests = append(requests, load.Request{Path: path, Body: body})
	}
	return requests
}

// Plan returns a plan that sends writes to the server.
func (s *Server) Plan(connections int) load.Plan {
	plan := load.Plan{URL: s.URL + "/v1/tables", Connections: connections}
	if s.Token != "" {
		plan.Header = "Authorization: Bearer " + s.Token + "\r\n"
	}
	return plan
}

// Fill queues the workload in order, size writes to a record.
func (s *Server) Fill(ctx context.Context, w workload.Workload, size int) error {
	_, err := s.Plan(1).Run(ctx, Requests(w, size))
	return err
}

// Drain times the update of the workloads' tables, and then verifies them.
func (s *Server) Drain(ctx context.Context, tables ...workload.Workload) (time.Duration, error) {
	reports, took, err := s.update(ctx, tables)
	if err != nil {
		return 0, err
	}
	for _, w := range tables {
		report := reports[w.Table]
		bad := int64(w.Bad())
		if !report.Complete || report.Rejected != bad {
			return 0, fmt.Errorf("want a complete update of %s with %d rejects, got %+v", w.Table, bad, report)
		}
		if err := w.Verify(ctx, s.Database.DB); err != nil {
			return 0, err
		}
	}
	return took, nil
}

// update updates one table by its own route, or several by the route for all, and returns the reports by table.
// It decodes the answer itself, and not through a client.Client, to keep that out of the time.
func (s *Server) update(ctx context.Context, tables []workload.Workload) (map[string]client.Report, time.Duration, error) {
	path := "/v1/update"
	if len(tables) == 1 {
		path = "/v1/tables/" + tables[0].Table + "/update"
	}
	reply, err := s.Call(ctx, http.MethodPost, path, nil)
	if err != nil {
		return nil, 0, err
	}
	// The route for all tables answers with a list of reports, and that of one table with a single report.
	var answer struct {
		client.ReportList
		client.Report
	}
	if err := reply.Decode(&answer); err != nil {
		return nil, 0, err
	}
	reports := map[string]client.Report{}
	for _, report := range append(answer.Updates, answer.Report) {
		reports[report.Table] = report
	}
	return reports, reply.Took, nil
}

// Produce appends each write to the topic as a record of its own, many times
// faster than one request a write would. If keyed, each has an idempotency key.
func (s Services) Produce(ctx context.Context, topic string, w workload.Workload, keyed bool) error {
	sequences := make([]uint64, w.Partitions)
	return s.produce(ctx, func(yield func(*kafka.Message) bool) {
		for write, value := range w.Batches(1) {
			partition := w.Partition(write)
			record := newRecord(topic, partition, value)
			// The key is of format 1. It names no revision, so the update checks the record's syntax, as for any other producer.
			sequences[partition]++
			record.Key = binary.BigEndian.AppendUint64([]byte("\x00mergeq-sender-"), sequences[partition])
			if keyed {
				record.Key = append(record.Key, " "+IdempotencyKey(write)...)
			}
			if !yield(record) {
				return
			}
		}
	})
}

// ForeignTopic creates a topic that is not mergeq's, with a record for each line, and returns its name.
func (r *Rig) ForeignTopic(ctx context.Context, lines []byte) (string, error) {
	topic := r.Namespace() + ".foreign"
	err := kafkaadmin.With(r.Kafka, func(admin *kafka.AdminClient) error {
		results, err := admin.CreateTopics(ctx, []kafka.TopicSpecification{{Topic: topic, NumPartitions: 1}})
		if err == nil && results[0].Error.Code() != kafka.ErrNoError {
			return results[0].Error
		}
		return err
	})
	if err != nil {
		return "", err
	}
	return topic, r.produce(ctx, func(yield func(*kafka.Message) bool) {
		for line := range bytes.Lines(lines) {
			if !yield(newRecord(topic, 0, line)) {
				return
			}
		}
	})
}

func newRecord(topic string, partition int, value []byte) *kafka.Message {
	return &kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &topic, Partition: int32(partition)}, Value: value}
}

func (s Services) produce(ctx context.Context, records iter.Seq[*kafka.Message]) error {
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

	for record := range records {
		if err := producer.Produce(record, nil); err != nil {
			return err
		}
	}
	return harness.Poll(ctx, 0, func() (bool, error) { return producer.Flush(100) == 0, nil })
}

// IdempotencyKey returns the key of the request that starts with the write.
// Like most real keys, it is a UUID that follows no order.
func IdempotencyKey(write int) string {
	return uuid.NewSHA1(uuid.Nil, []byte(strconv.Itoa(write))).String()
}
