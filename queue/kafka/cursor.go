package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

const (
	// pollSlice is how soon a cancelled read stops. A poll returns at once when a record arrives.
	pollSlice = 50 * time.Millisecond
	// suspicion is the silence after which a cursor asks whether its spans still exist.
	suspicion = 250 * time.Millisecond
)

// errBadResponse is for a response that is above the consumer's limit, or damaged. librdkafka has one code for both.
var errBadResponse = errors.New("cannot take a broker's response")

// A spanSet is what is left of a Read's spans, by partition. None of them is empty.
type spanSet map[int]*queue.Span

func (s spanSet) partitions() []int { return slices.Sorted(maps.Keys(s)) }

// String is for errors.
func (s spanSet) String() string {
	if len(s) == 0 {
		return "after its last record"
	}
	first := s[s.partitions()[0]]
	text := fmt.Sprintf("partition %d, offsets %d to %d", first.Partition, first.From, first.To)
	if len(s) > 1 {
		text += fmt.Sprintf(", and %d more partitions", len(s)-1)
	}
	return text
}

// A cursor takes some spans from a leased consumer, and moves their starts forward as it goes.
//
// Transaction markers and aborted records use offsets but are never delivered, so waiting
// for a span's last offset could hang. Instead a span's start follows three kinds of
// evidence: records, the end of the partition, and the consumer's position.
type cursor struct {
	queue    *Queue
	topic    string
	lease    *lease
	consumer *consumer
	// unread is the whole Read's, and assigned the part of it that the consumer is fetching. They share their spans.
	unread, assigned spanSet
	// moves counts the times that a span's start moved.
	moves int
	// trouble is the last error that librdkafka is retrying by itself.
	trouble error
	// stoppedShort is set once a span has ended before its partition did, so that more records are on their way.
	stoppedShort bool
	// spoiled is set if the consumer must not be used again.
	spoiled bool
}

// start begins to fetch the unread spans of some partitions.
func (c *cursor) start(partitions []int) error {
	c.assigned = make(spanSet, len(partitions))
	for _, partition := range partitions {
		c.assigned[partition] = c.unread[partition]
	}
	err := c.consumer.assign(c.topic, c.assigned)
	c.spoiled = err != nil
	return err
}

func (c *cursor) done() bool { return len(c.assigned) == 0 }

// next waits until a span has moved, and adds the record that it passed, if any, to a chunk. Only
// time spent in here counts as silence, so a slow visit is never taken for a dead broker.
func (c *cursor) next(ctx context.Context, into *chunk) error {
	var silentSince time.Time
	before, checked := c.moves, false
	for {
		event := c.consumer.client.Poll(int(pollSlice.Milliseconds()))
		err := c.handle(ctx, event, into)
		if err != nil || c.moves > before {
			return err
		}
		if silentSince.IsZero() {
			silentSince = time.Now()
		}
		silence := time.Since(silentSince)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case silence > patience:
			return c.giveUp()
		case silence > suspicion && !checked:
			checked = true
			if err := c.checkHeld(ctx); err != nil {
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
		return c.handleEnd(ctx, event)
	case rdkafka.Error:
		return c.handleError(event)
	case nil:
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

func (c *cursor) handleEnd(ctx context.Context, end rdkafka.PartitionEOF) error {
	span := c.assigned[int(end.Partition)]
	if span == nil {
		return nil
	}
	if int64(end.Offset) < span.To { // A new leader may only be catching up.
		return c.checkHeld(ctx)
	}
	return c.advance(span, span.To)
}

// handleError passes over only the errors about connections and about the unused
// group. After a damaged batch, librdkafka would go on to the next.
func (c *cursor) handleError(err rdkafka.Error) error {
	switch err.Code() {
	case rdkafka.ErrTransport, rdkafka.ErrAllBrokersDown, rdkafka.ErrResolve, rdkafka.ErrTimedOut,
		rdkafka.ErrSsl, rdkafka.ErrAuthentication, rdkafka.ErrGroupAuthorizationFailed, rdkafka.ErrUnknownPartition:
		c.trouble = c.queue.clients.redact(err)
		return nil
	case rdkafka.ErrBadMsg:
		c.spoiled = true // See consumer.discardEvents.
		return fmt.Errorf("%w: %w", errBadResponse, err)
	}
	return translate(err)
}

func (c *cursor) followPositions() error {
	positions, err := c.consumer.positions(c.topic, c.assigned)
	if err != nil {
		return err
	}
	for _, position := range positions {
		if err := c.advance(c.assigned[int(position.Partition)], int64(position.Offset)); err != nil {
			return err
		}
	}
	return nil
}

// advance moves a span's start forward to an offset. It stops fetching a
// finished span, whose later records would take the others' room in each fetch.
func (c *cursor) advance(span *queue.Span, offset int64) error {
	if offset <= span.From {
		return nil
	}
	span.From = offset
	c.moves++
	if span.From < span.To {
		return nil
	}
	delete(c.unread, span.Partition)
	delete(c.assigned, span.Partition)
	partition := partitionID{c.topic, span.Partition}
	if !c.consumer.endsAt(partition, span.To) {
		c.stoppedShort = true
	}
	if c.done() {
		return nil // close follows, and stops it.
	}
	return c.consumer.pause(partition)
}

// checkHeld returns an error only if the log certainly lacks some of the assigned
// offsets. A consumer would take a deleted topic or a lost tail for silence.
func (c *cursor) checkHeld(ctx context.Context) error {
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

// giveUp discards the consumer, in case it is at fault.
func (c *cursor) giveUp() error {
	c.spoiled = true
	if c.trouble != nil {
		return fmt.Errorf("no progress for %v: %w", patience, c.trouble)
	}
	return fmt.Errorf("no progress for %v", patience)
}

// close gives the consumer back.
func (c *cursor) close() {
	switch {
	case c.spoiled || c.consumer.knowsTooMuch():
		c.lease.Destroy()
	case c.done() && !c.stoppedShort && !c.consumer.takesLarge:
		// The usual small update. A fetch in flight can bring only what was appended during its
		// round trip, which is not worth another round trip to free.
		c.release(c.consumer.unassign)
	default:
		go c.release(c.consumer.unassignAfterFetches) // Closing the pool waits for it.
	}
}

func (c *cursor) release(unassign func() error) {
	if err := unassign(); err != nil {
		c.lease.Destroy()
		return
	}
	c.lease.Release()
}
