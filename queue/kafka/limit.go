package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

const (
	// limitSetting bounds a produce batch, and so a record that travels alone.
	limitSetting = "max.message.bytes"
	// unknownLimit stands for a limit that the brokers do not report, or were too slow to.
	unknownLimit = 0
	// safeSize is taken to fit an unknown limit. It is half of Kafka's default.
	safeSize = 512 << 10
	// framing is the most that Kafka adds to a lone record's key and value: 61 bytes for the batch, and the record's own fields.
	framing = 80

	// limitTimeout is short because appends wait for the limit, and can do without it.
	limitTimeout = 2 * time.Second
	// limitFresh is how long a reading is good enough to refuse a record by.
	limitFresh = time.Second

	tooLargeHint = "send fewer writes at a time, or raise the topic's " + limitSetting
)

// A limitReading is a topic's limit in bytes, and when it was read.
type limitReading struct {
	bytes int
	at    time.Time
}

// noteLimit keeps a reading for later appends.
func (l *lane) noteLimit(bytes int) { l.limit.Store(&limitReading{bytes, time.Now()}) }

// limitOf returns the limit in a topic's configuration, or unknownLimit.
func limitOf(actual configuration) int {
	limit, err := strconv.Atoi(actual[limitSetting].Value)
	if err != nil {
		return unknownLimit
	}
	return limit
}

// limitFor returns the limit to hold some records to. It asks the brokers only at a topic's first
// append, and for records that an old reading may not let through, since the limit may have been raised.
func (q *Queue) limitFor(l *lane, records []queue.Record) int {
	last := l.limit.Load()
	if last == nil {
		return q.readLimit(l)
	}
	fits := last.bytes
	if last.bytes == unknownLimit {
		fits = safeSize
	}
	if largestSize(records) > fits && time.Since(last.at) > limitFresh {
		return q.readLimit(l)
	}
	return last.bytes
}

// readLimit asks the brokers, once for all the appends that are waiting. If they do not answer,
// the last reading stands, and counts as fresh so that the next appends do not wait as well.
func (q *Queue) readLimit(l *lane) int {
	limit, _, _ := q.limitReads.Do(l.topic, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), limitTimeout)
		defer cancel()
		actual, err := q.admin.topicSettings(ctx, l.topic)
		limit := limitOf(actual)
		if err != nil {
			q.log.Debug("cannot read a Kafka topic's record limit", "topic", l.topic, "error", err)
			if last := l.limit.Load(); last != nil {
				limit = last.bytes
			}
		}
		l.noteLimit(limit)
		return limit, nil
	})
	return limit.(int)
}

// checkSizes returns ErrTooLarge if a record is over the topic's limit, or the queue's own.
func checkSizes(records []queue.Record, limit int) error {
	for i := range records {
		if size := len(records[i].Value); size > queue.MaxValue {
			return fmt.Errorf("%w: a record of %d bytes is over the limit of %d", queue.ErrTooLarge, size, queue.MaxValue)
		}
		if size := wireSize(&records[i]); limit != unknownLimit && size > limit {
			return fmt.Errorf("%w: a record of %d bytes is over the limit of %d: %s", queue.ErrTooLarge, size, limit, tooLargeHint)
		}
	}
	return nil
}

// wireSize is the most that a broker counts against the limit for a record that travels alone.
func wireSize(record *queue.Record) int { return framing + maxKeySize(record) + len(record.Value) }

func largestSize(records []queue.Record) int {
	if len(records) == 0 {
		return 0
	}
	return wireSize(&records[indexOfLargest(records)])
}

func indexOfLargest(records []queue.Record) int {
	largest := 0
	for i := range records {
		if wireSize(&records[i]) > wireSize(&records[largest]) {
			largest = i
		}
	}
	return largest
}

// smallBatchSizes fall to 1, at which each record travels alone.
var smallBatchSizes = [...]int{512 << 10, 32 << 10, 1}

// smallBatches has producers for each of smallBatchSizes. A broker holds a whole produce batch to the
// limit, so the usual producers could have records refused together that would each fit.
type smallBatches [len(smallBatchSizes)]*producers

// newSmallBatches starts no producer until it is needed, which on most clusters is never.
func newSmallBatches(clients *clients, log *slog.Logger) smallBatches {
	var all smallBatches
	for i, size := range smallBatchSizes {
		properties := merge(producerProperties, rdkafka.ConfigMap{"batch.size": size})
		all[i] = &producers{clients: clients, properties: properties, log: log}
	}
	return all
}

// within returns the producers with the largest batches that a limit allows.
func (s smallBatches) within(limit int) *producers {
	for i, size := range smallBatchSizes {
		if size <= limit {
			return s[i]
		}
	}
	return s[len(s)-1]
}

func (s smallBatches) reset() {
	for _, producers := range s {
		producers.reset()
	}
}

func (s smallBatches) close() {
	for _, producers := range s {
		producers.close()
	}
}
