package inspect

// The age of a backlog is that of its oldest record, which is the first unapplied one in some partition.

import (
	"context"
	"errors"
	"sync"
	"time"

	"mergeq/client"
	"mergeq/service/checkpoint"
)

// An appendTimeFunc returns when the record at an offset was appended, or the zero time if there is none.
type appendTimeFunc func(ctx context.Context, log *checkpoint.Log, partition int, offset int64) (time.Time, error)

// setOldestAge sets the age of the oldest record of a stream whose depth is known. After an error that stays unknown.
func setOldestAge(ctx context.Context, depth *client.Depth, log *checkpoint.Log, appendTime appendTimeFunc) error {
	var oldest time.Duration
	for _, p := range depth.Partitions {
		if *p.Depth == 0 {
			continue
		}
		at, err := appendTime(ctx, log, p.Partition, p.Offset)
		if err != nil {
			return err
		}
		if !at.IsZero() {
			oldest = max(oldest, time.Since(at))
		}
	}
	depth.OldestAgeSeconds = new(float64(oldest.Milliseconds()) / 1000)
	return nil
}

// An appendTimeCache remembers the append time of the first record in each partition's backlog. So asking
// for the depth again and again reads the queue only when an offset has moved. It is safe for concurrent use.
type appendTimeCache struct {
	byPartition sync.Map // topicPartition to appendTime
}

type topicPartition struct {
	topic     string
	partition int
}

// An appendTime is that of the record at one offset of one log.
type appendTime struct {
	logID  string
	offset int64
	at     time.Time
}

var errNotCached = errors.New("the append time is not cached")

// cached is an appendTimeFunc that does no I/O.
func (c *appendTimeCache) cached(_ context.Context, log *checkpoint.Log, partition int, offset int64) (time.Time, error) {
	value, _ := c.byPartition.Load(topicPartition{log.Topic, partition})
	known, found := value.(appendTime)
	if !found || known.logID != log.ID || known.offset != offset {
		return time.Time{}, errNotCached
	}
	return known.at, nil
}

// cachedOrRead is an appendTimeFunc that reads the queue if it must.
func (c *appendTimeCache) cachedOrRead(ctx context.Context, log *checkpoint.Log, partition int, offset int64) (time.Time, error) {
	if at, err := c.cached(ctx, log, partition, offset); err == nil {
		return at, nil
	}
	first, err := log.RecordAt(ctx, partition, offset)
	if err != nil || first.Time.IsZero() {
		return time.Time{}, err
	}
	c.byPartition.Store(topicPartition{log.Topic, partition}, appendTime{logID: log.ID, offset: offset, at: first.Time})
	return first.Time, nil
}
