package admin

// A stream with a "topic" reads someone else's. queue.Confine keeps every service from changing that
// topic, so what is left for a declaration is to see that it can be read, and to find where to begin.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mergeq/queue"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/table"
)

// prepareForeign stands in for making the topic of a new stream that reads someone else's.
func (s *Service) prepareForeign(ctx context.Context, c *change, prepared *preparation) error {
	topic := c.resolved.Stream.Topic
	// A topic that can never be read is refused as such, whether or not it could be described.
	log, describeErr := checkpoint.Describe(ctx, s.queue, topic)
	if !log.Foreign {
		return table.Unfit(`the topic %q is of this namespace, whose topics only mergeq may use: `+
			`leave out "topic", or add tables to the stream that has it`, topic)
	}
	if _, err := s.queue.KeepsProducerTimes(ctx, topic); errors.Is(err, errors.ErrUnsupported) {
		return table.Unfit(`"topic" needs Kafka, and this server has the embedded queue: start it with --kafka`)
	}
	if errors.Is(describeErr, queue.ErrNoTopic) {
		return table.Unfit("the topic %q does not exist, and mergeq never creates another team's: check its name, or have it created", topic)
	}
	if describeErr != nil {
		return describeErr
	}

	// A stream that was only withdrawn goes on from its checkpoint.
	if c.entry.Checkpoint.LogID == "" {
		starts, err := resolveTopicStart(ctx, &log, string(c.resolved.Stream.Start))
		if err != nil {
			return err
		}
		prepared.starts = starts
	}
	prepared.log = &log
	prepared.seeks = c.seeks
	return nil
}

// resolveTopicStart returns the offset in each partition at which a stream begins to read a foreign topic.
// A time that is before the first record means that record, since what the topic held earlier is unknown.
func resolveTopicStart(ctx context.Context, log *checkpoint.Log, text string) ([]int64, error) {
	start, err := checkpoint.ParsePosition(text, time.Now())
	if err != nil {
		return nil, badStart("%v", err)
	}
	if at, isTime := start.Time(); isTime && at.After(time.Now()) {
		return nil, badStart(`that time has not come yet: use "latest" to begin with the next record`)
	}
	// Nothing is stored yet, so "stored" is where the log begins.
	offsets, err := log.ResolveAll(ctx, start, log.AllPartitions(), func(p int) int64 { return log.Partitions[p].Low })
	if err != nil {
		return nil, err
	}
	for p, marks := range log.Partitions {
		if offsets[p] < marks.Low {
			return nil, fault.New(fault.Gap, `start: partition %d begins at offset %d: use "earliest" to begin there`, p, marks.Low)
		}
		if offsets[p] > marks.Stable {
			return nil, badStart(`partition %d ends at offset %d: use "latest" to begin there`, p, marks.Stable)
		}
	}
	return offsets, nil
}

// checkBrokerTimes returns an error if a fed table needs append times, and its stream's topic says that it has none.
func (s *Service) checkBrokerTimes(ctx context.Context, definition *table.Definition, options DeclareOptions) error {
	i := slices.IndexFunc(definition.Columns, table.ColumnDefinition.ReadsQueueTime)
	if i < 0 {
		return nil
	}
	if options.Routine && s.catalog.CachedTable(definition.Name) != nil {
		return nil // A start must not depend on the queue. A record without the broker's time becomes a reject anyway.
	}
	stream, err := s.lookUp(ctx, definition.Stream)
	if err != nil || !stream.Foreign() {
		return err
	}
	producerTimes, err := s.queue.KeepsProducerTimes(ctx, stream.Stream.Topic)
	if err != nil {
		return fmt.Errorf("queue: %w", err)
	}
	if producerTimes {
		return table.Unfit(`column %q needs the time when a write was queued, and the topic %q keeps its producers' times: `+
			`have its owner set message.timestamp.type=LogAppendTime, or do without "close_after" and %q`,
			definition.Columns[i].Name, stream.Stream.Topic, table.QueuedAt)
	}
	return nil
}
