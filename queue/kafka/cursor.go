package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

const (
	// pollTimeout is how soon a cancelled read stops. A poll returns at once when a record arrives.
	pollTimeout = 50 * time.Millisecond
	// checkSpansAfter is the silence after which a cursor asks whether its spans still exist.
	checkSpansAfter = 250 * time.Millisecond
	// maxAbortedWait is how long a cursor may be silent while it might be passing an aborted transaction.
	maxAbortedWait = 3 * time.Minute
)

// A cursor polls a leased consumer for some spans, and moves their starts forward as it goes.
//
// Transaction markers and aborted records use offsets but are never delivered, so waiting
// for a span's last offset could hang. Instead a span's start follows three kinds of
// evidence: records, the end of the partition, and the consumer's position.
type cursor struct {
	queue    *Queue
	topic    string
	lease    *lease
	consumer *consumer
	// unread is the reader's set, and assigned the part of it that the consumer is fetching.
	// Both point to the same spans, and the cursor removes a finished span from both.
	unread, assigned spanSet
	// advances counts the times that a span's start has moved.
	advances int
	// lastErr is the last error that librdkafka is retrying by itself. It explains a timeout.
	lastErr error
	// stoppedEarly is set once a span has ended before its partition did, so that unwanted records may be on their way.
	stoppedEarly bool
	// broken is set if the consumer must not be used again.
	broken bool
}

// start begins to fetch the unread spans of some partitions.
func (c *cursor) start(partitions []int) error {
	c.assigned = make(spanSet, len(partitions))
	for _, partition := range partitions {
		c.assigned[partition] = c.unread[partition]
	}
	if err := c.consumer.assign(c.topic, c.assigned); err != nil {
		c.broken = true
		return err
	}
	return nil
}

func (c *cursor) done() bool { return len(c.assigned) == 0 }

// next polls until a span has advanced, and adds the record that it passed, if any, to a chunk.
// Only time spent in here counts as silence, so a slow visit is never taken for a dead broker.
func (c *cursor) next(ctx context.Context, into *chunk) error {
	advancesBefore := c.advances
	var silentSince time.Time
	checkedSpans := false
	allowedSilence := stallTimeout
	for {
		event := c.consumer.client.Poll(int(pollTimeout.Milliseconds()))
		if err := c.handle(ctx, event, into); err != nil {
			return err
		}
		if c.advances > advancesBefore {
			return nil
		}

		if silentSince.IsZero() {
			silentSince = time.Now()
		}
		silence := time.Since(silentSince)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case silence > allowedSilence:
			if silence > maxAbortedWait || !c.mayBePassingAborted(ctx) {
				return c.giveUp()
			}
			allowedSilence += stallTimeout
		case silence > checkSpansAfter && !checkedSpans:
			checkedSpans = true
			if err := c.checkSpansExist(ctx); err != nil {
				return err
			}
		}
	}
}

func (c *cursor) handle(ctx context.Context, event rdkafka.Event, into *chunk) error {
	switch event := event.(type) {
	case *rdkafka.Message:
		return c.handleMessage(event, into)
	case rdkafka.PartitionEOF:
		return c.handleEOF(ctx, event)
	case rdkafka.Error:
		return c.handleError(event)
	case nil: // The poll timed out.
		return c.followPositions()
	}
	return nil
}

func (c *cursor) handleMessage(message *rdkafka.Message, into *chunk) error {
	if message.TopicPartition.Error != nil {
		return translate(message.TopicPartition.Error)
	}
	span := c.assigned[int(message.TopicPartition.Partition)]
	offset := int64(message.TopicPartition.Offset)
	if span == nil || offset < span.From {
		return nil
	}
	if offset < span.To {
		into.add(toRecord(message))
	}
	return c.advance(span, offset+1)
}

func (c *cursor) handleEOF(ctx context.Context, end rdkafka.PartitionEOF) error {
	span := c.assigned[int(end.Partition)]
	if span == nil {
		return nil
	}
	if int64(end.Offset) < span.To {
		// The log may have lost its end, or a new leader may only be catching up.
		return c.checkSpansExist(ctx)
	}
	return c.advance(span, span.To)
}

// handleError passes over only the errors about connections and about the unused group.
// Any other ends the fetch, because after a damaged record batch librdkafka would go on to the next.
func (c *cursor) handleError(err rdkafka.Error) error {
	switch err.Code() {
	case rdkafka.ErrTransport, rdkafka.ErrAllBrokersDown, rdkafka.ErrResolve, rdkafka.ErrTimedOut,
		rdkafka.ErrSsl, rdkafka.ErrAuthentication, rdkafka.ErrGroupAuthorizationFailed, rdkafka.ErrUnknownPartition:
		c.lastErr = c.queue.clients.redact(err)
		return nil
	case rdkafka.ErrBadMsg:
		c.broken = true // The consumer would not report this again. See consumer.discardEvents.
		return fmt.Errorf("%w: %w", errBadResponse, err)
	case rdkafka.ErrBadCompression:
		c.broken = true // The consumer would fetch and decompress the batch again and again.
		return fmt.Errorf("%w: it is damaged, or is zstd that expands to more than the Kafka client's limit of %d MB: "+
			"seek past it, and have its producer send smaller batches: %w", queue.ErrUnreadable, largestResponseBytes/1_000_000, err)
	}
	return translate(err)
}

// followPositions advances the spans over transaction markers, which polling consumes without an event.
func (c *cursor) followPositions() error {
	positions, err := c.consumer.positions(c.topic, c.assigned)
	if err != nil {
		return err
	}
	for _, position := range positions {
		span := c.assigned[int(position.Partition)]
		if err := c.advance(span, int64(position.Offset)); err != nil {
			return err
		}
	}
	return nil
}

// advance moves a span's start forward to an offset. It stops fetching a
// finished span, whose later records would take the others' space in each fetch.
func (c *cursor) advance(span *queue.Span, offset int64) error {
	if offset <= span.From {
		return nil
	}
	span.From = offset
	c.advances++
	if span.From < span.To {
		return nil
	}

	delete(c.unread, span.Partition)
	delete(c.assigned, span.Partition)
	partition := partitionID{c.topic, span.Partition}
	if !c.consumer.endsAt(partition, span.To) {
		c.stoppedEarly = true
	}
	if c.done() {
		return nil // The cursor is closed next, which stops all fetching.
	}
	return c.consumer.pause(partition)
}

// checkSpansExist returns an error only if the log certainly lacks some of the assigned
// offsets. To a consumer, a deleted topic or a log that has lost its end looks like silence.
func (c *cursor) checkSpansExist(ctx context.Context) error {
	log := c.queue.Describe(ctx, c.topic)[0]
	if errors.Is(log.Err, queue.ErrNoTopic) {
		return log.Err
	}
	if log.Err != nil {
		return nil //nolint:nilerr // An outage proves nothing about the log.
	}
	for number, span := range c.assigned {
		if number >= len(log.Partitions) {
			return noPartition(number)
		}
		marks := log.Partitions[number]
		if span.From < marks.Low || span.To > marks.High {
			return fmt.Errorf("%w: partition %d holds %d to %d", queue.ErrOutOfRange, number, marks.Low, marks.High)
		}
	}
	return nil
}

// mayBePassingAborted reports whether a silence could be a long aborted transaction. librdkafka drops
// its records without a sign, and on a topic that may be compressed it fetches only a few at a time.
func (c *cursor) mayBePassingAborted(ctx context.Context) bool {
	if !c.queue.topic(c.topic).compressed.Load() || c.lastErr != nil {
		return false
	}
	brokersAnswer := c.queue.Describe(ctx, c.topic)[0].Err == nil
	return brokersAnswer
}

// giveUp returns the error for a stalled read. It has the consumer discarded, in case that is at fault.
func (c *cursor) giveUp() error {
	c.broken = true
	if c.lastErr != nil {
		return fmt.Errorf("no progress for %v: %w", stallTimeout, c.lastErr)
	}
	return fmt.Errorf("no progress for %v", stallTimeout)
}

// close gives the consumer back to its pool, or destroys it.
func (c *cursor) close() {
	switch {
	case c.broken || c.consumer.knownPartitions > maxKnownPartitions:
		c.lease.Destroy()
	case c.done() && !c.stoppedEarly && !c.consumer.takesLarge:
		// This is the usual small update. A fetch in flight can bring only what was
		// appended during its round trip, which is not worth another round trip to free.
		c.releaseAfter(c.consumer.unassign)
	default:
		// The Read does not wait for this round trip, but closing the pool does.
		go c.releaseAfter(c.consumer.unassignAfterFetches)
	}
}

func (c *cursor) releaseAfter(unassign func() error) {
	if err := unassign(); err != nil {
		c.lease.Destroy()
		return
	}
	c.lease.Release()
}
