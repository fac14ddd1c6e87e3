package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

var errNoReport = errors.New("the producer did not report on a record in time")

// Append implements queue.Queue.
func (q *Queue) Append(ctx context.Context, topic string, records []queue.Record) error {
	if err := q.append(ctx, topic, records); err != nil {
		return fmt.Errorf("append to Kafka topic %s: %w", topic, err)
	}
	return nil
}

func (q *Queue) append(ctx context.Context, topic string, records []queue.Record) error {
	d, err := q.admit(ctx, topic, records)
	if err != nil {
		return fmt.Errorf("%w: %w", queue.ErrNotQueued, err)
	}
	sendErr := d.send(ctx, records)
	if sendErr != nil && d.pending == 0 {
		d.finish()
		return fmt.Errorf("%w: %w", queue.ErrNotQueued, sendErr)
	}
	if !d.wait(ctx, records) {
		// librdkafka still holds the records, so they keep their share of the allowance.
		go d.wait(context.WithoutCancel(ctx), nil)
		return ctx.Err()
	}
	if sendErr != nil {
		return fmt.Errorf("only some partitions took the request: %v", sendErr) //nolint:errorlint // ErrBusy would promise that none did.
	}
	return d.err
}

// A delivery follows one Append's records through the producer.
type delivery struct {
	topic          string
	producer       *producer
	allowance      *allowance
	records, bytes int
	// reports has room for all, because one goroutine delivers every report and must never block.
	reports chan rdkafka.Event
	pending int
	err     error
}

// admit reserves what a delivery needs. Its finish gives that back.
func (q *Queue) admit(ctx context.Context, topic string, records []queue.Record) (*delivery, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	d := &delivery{topic: topic, allowance: q.allowance(topic), records: len(records)}
	for i := range records {
		size := len(records[i].Value)
		if size > queue.MaxValue {
			return nil, fmt.Errorf("a record of %d bytes is over the limit of %d", size, queue.MaxValue)
		}
		d.bytes += size
	}
	if !d.allowance.take(d.records, d.bytes) {
		return nil, queue.ErrBusy
	}
	var err error
	if d.producer, err = q.producers.acquire(); err != nil {
		d.allowance.giveBack(d.records, d.bytes)
		return nil, err
	}
	return d, nil
}

func (d *delivery) finish() {
	d.allowance.giveBack(d.records, d.bytes)
	d.producer.release()
}

// send copies records into the producer, up to the first that it refuses.
func (d *delivery) send(ctx context.Context, records []queue.Record) error {
	if err := d.producer.check(ctx, d.topic, records); err != nil {
		return err
	}
	d.reports = make(chan rdkafka.Event, len(records))
	for i := range records {
		message := toMessage(d.topic, &records[i])
		if err := d.producer.client.Produce(&message, d.reports); err != nil {
			d.producer.healthy.Delete(d.topic)
			return translate(err)
		}
		d.pending++
	}
	return nil
}

// wait collects the reports and finishes the delivery. It returns false if ctx ends first.
func (d *delivery) wait(ctx context.Context, records []queue.Record) bool {
	backstop := time.NewTimer(patience + time.Second)
	defer backstop.Stop()
	for d.pending > 0 {
		select {
		case event := <-d.reports:
			if report, ok := event.(*rdkafka.Message); ok {
				d.note(report.TopicPartition, records)
			}
		case <-backstop.C:
			d.pending, d.err = 0, errNoReport
		case <-ctx.Done():
			return false
		}
	}
	if d.err != nil {
		d.producer.healthy.Delete(d.topic)
	}
	d.finish()
	return true
}

func (d *delivery) note(report rdkafka.TopicPartition, records []queue.Record) {
	d.pending--
	d.err = cmp.Or(d.err, translate(report.Error))
	for i := range records {
		if records[i].Partition == int(report.Partition) {
			// A retry that the broker knew for a duplicate succeeds without an offset.
			records[i].Offset = max(-1, int64(report.Offset))
		}
	}
}
