package kafka

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"mergeq/queue"
)

// A topic's record limit is the size of the largest record that its brokers take. Hosted clusters cap it, and an
// operator may change it. Append checks it first, so that a request is refused whole, and not in one partition only.
const (
	// limitSetting bounds a record batch, and so a record that travels alone.
	limitSetting = "max.message.bytes"
	// unknownLimit stands for a limit that the brokers do not report, or were too slow to.
	unknownLimit = 0
	// safeSize is taken to fit an unknown limit. It is half of Kafka's default.
	safeSize = 512 << 10
	// framing is the most that Kafka adds to a lone record's key and value: 61 bytes for the batch, and the record's own fields.
	framing = 80

	// limitTimeout is short because appends wait for the limit, and can do without it.
	limitTimeout = 2 * time.Second
	// limitMaxAge is how long a cached limit is good enough to refuse a record by.
	limitMaxAge = time.Second

	tooLargeHint = "send fewer writes at a time, or raise the topic's " + limitSetting
)

// A cachedLimit is a topic's record limit, and when it was read.
type cachedLimit struct {
	bytes  int
	readAt time.Time
}

func (t *topicState) cacheLimit(bytes int) {
	t.limit.Store(&cachedLimit{bytes: bytes, readAt: time.Now()})
}

// limitOf returns the record limit in a topic's configuration, or unknownLimit.
func limitOf(config topicConfig) int {
	limit, err := strconv.Atoi(config[limitSetting].Value)
	if err != nil {
		return unknownLimit
	}
	return limit
}

// recordLimit returns the limit to check some records against. It asks the brokers at a topic's first append.
// It asks again only if a record exceeds a cached limit that is old, since the limit may have been raised.
func (q *Queue) recordLimit(topic *topicState, records []queue.Record) int {
	cached := topic.limit.Load()
	if cached == nil {
		return q.readRecordLimit(topic)
	}
	sureToFit := cached.bytes
	if cached.bytes == unknownLimit {
		sureToFit = safeSize
	}
	if largestSize(records) > sureToFit && time.Since(cached.readAt) > limitMaxAge {
		return q.readRecordLimit(topic)
	}
	return cached.bytes
}

// readRecordLimit asks the brokers, once for all the appends that are waiting. If they do not answer,
// the cached limit stands, and counts as new so that the next appends do not wait as well.
func (q *Queue) readRecordLimit(topic *topicState) int {
	limit, _, _ := q.limitReads.Do(topic.name, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), limitTimeout)
		defer cancel()
		config, err := q.admin.topicSettings(ctx, topic.name)
		limit := limitOf(config)
		if err != nil {
			q.log.Debug("cannot read a Kafka topic's record limit", "topic", topic.name, "error", err)
			if cached := topic.limit.Load(); cached != nil {
				limit = cached.bytes
			}
		}
		topic.cacheLimit(limit)
		return limit, nil
	})
	return limit.(int)
}

// checkSizes returns ErrTooLarge if a record is over the topic's limit, or the queue's own.
func checkSizes(records []queue.Record, limit int) error {
	for i := range records {
		if err := records[i].CheckSize(); err != nil {
			return err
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
