package kafka

import (
	"context"
	"fmt"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

const (
	// pollSlice is how soon a cancelled read stops. A poll returns at once when a record arrives.
	pollSlice = 50 * time.Millisecond
	// suspicion is the silence after which a cursor asks whether its span still exists.
	suspicion = 250 * time.Millisecond

	chunkRecords = 256
	chunkBytes   = 1 << 20
)

// A cursor takes the offsets [next, end) of a partition from a leased consumer.
//
// Transaction markers and aborted records use offsets but are never delivered, so
// waiting for the record at end-1 could hang. Instead next follows three kinds of
// evidence: records, the end of the partition, and the consumer's position.
type cursor struct {
	queue     *Queue
	lease     *lease // nil once closed
	consumer  *consumer
	partition partitionID
	next, end int64
	chunk     []queue.Record
	// trouble is the last error that librdkafka is retrying by itself.
	trouble error
}

func (c *cursor) done() bool { return c.next >= c.end }

// fetch returns some more records, in a slice that the next fetch reuses. It gives the
// consumer back as soon as it has the last, however long the caller takes over them.
func (c *cursor) fetch(ctx context.Context) ([]queue.Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.chunk = c.chunk[:0]
	for bytes := 0; !c.done() && len(c.chunk) < chunkRecords && bytes < chunkBytes; {
		message, err := c.poll(ctx)
		if err != nil {
			return nil, err
		}
		if message != nil {
			c.chunk = append(c.chunk, toRecord(message))
			bytes += len(message.Value) + len(message.Key)
		}
	}
	if c.done() {
		c.close()
	}
	return c.chunk, nil
}

// poll advances next, and returns the record that it passed, if any. Only time spent
// in here counts as silence, so a slow visit is never taken for a dead broker.
func (c *cursor) poll(ctx context.Context) (*rdkafka.Message, error) {
	var silentSince time.Time
	for from, checked := c.next, false; ; {
		message, err := c.handle(ctx, c.consumer.client.Poll(int(pollSlice.Milliseconds())))
		if err != nil || c.next > from {
			return message, err
		}
		if silentSince.IsZero() {
			silentSince = time.Now()
		}
		switch silence := time.Since(silentSince); {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case silence > patience:
			return nil, c.giveUp()
		case silence > suspicion && !checked:
			checked = true
			if err := c.queue.checkHolds(ctx, c.partition, c.next, c.end); err != nil {
				return nil, err
			}
		}
	}
}

func (c *cursor) handle(ctx context.Context, event rdkafka.Event) (*rdkafka.Message, error) {
	switch event := event.(type) {
	case *rdkafka.Message:
		offset := int64(event.TopicPartition.Offset)
		if event.TopicPartition.Error != nil || offset < c.next {
			return nil, translate(event.TopicPartition.Error)
		}
		if c.next = offset + 1; offset < c.end {
			return event, nil
		}
	case rdkafka.PartitionEOF:
		if int64(event.Offset) < c.end { // A new leader may only be catching up.
			return nil, c.queue.checkHolds(ctx, c.partition, c.next, c.end)
		}
		c.next = c.end
	case rdkafka.Error:
		if isFinal(event) {
			return nil, translate(event)
		}
		c.trouble = c.queue.clients.redact(event)
	case nil:
		position, err := c.consumer.position(c.partition)
		c.next = max(c.next, position)
		return nil, err
	}
	return nil, nil
}

// isFinal reports whether a read must fail. Only errors about connections and about the
// unused group are passed over: after a damaged batch, librdkafka goes on to the next.
func isFinal(err rdkafka.Error) bool {
	return !hasCode(err, rdkafka.ErrTransport, rdkafka.ErrAllBrokersDown, rdkafka.ErrResolve, rdkafka.ErrTimedOut,
		rdkafka.ErrSsl, rdkafka.ErrAuthentication, rdkafka.ErrGroupAuthorizationFailed, rdkafka.ErrUnknownPartition)
}

// giveUp discards the consumer, in case it is at fault.
func (c *cursor) giveUp() error {
	c.lease.Destroy()
	c.lease = nil
	if c.trouble != nil {
		return fmt.Errorf("no progress past offset %d for %v: %w", c.next, patience, c.trouble)
	}
	return fmt.Errorf("no progress past offset %d for %v", c.next, patience)
}

func (c *cursor) close() {
	if c.lease == nil {
		return
	}
	if err := c.consumer.unassign(); err != nil {
		c.lease.Destroy()
	} else {
		c.lease.Release()
	}
	c.lease = nil
}
