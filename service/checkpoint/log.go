package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/fault"
)

// A Log is a topic as it was at one moment, with the queue that holds its records.
type Log struct {
	queue.Log
	Queue queue.Queue
	Topic string
}

// Describe returns a topic's state now.
func Describe(ctx context.Context, q queue.Queue, topic string) (Log, error) {
	log := Log{Log: q.Describe(ctx, topic)[0], Queue: q, Topic: topic}
	if log.Err != nil {
		return log, fmt.Errorf("queue: %w", log.Err)
	}
	return log, nil
}

// DescribeChecked returns a stream's log, and an error unless its watermarks agree with the locked
// checkpoint. If a declared stream's own topic is missing, it is made again and then shows as a gap.
func DescribeChecked(ctx context.Context, q queue.Queue, stream *catalog.Stream, cp *database.Checkpoint) (Log, error) {
	log, err := Describe(ctx, q, stream.Topic)
	if errors.Is(err, queue.ErrNoTopic) && log.Foreign {
		return log, fault.New(fault.Gap, "the topic %s has been deleted: once its owner has made it again, seek with \"force\"", stream.Topic)
	}
	if errors.Is(err, queue.ErrNoTopic) && !stream.Withdrawn {
		if err := q.Ensure(ctx, stream.Topic, stream.Partitions); err != nil {
			return log, err
		}
		log, err = Describe(ctx, q, stream.Topic)
	}
	if err != nil {
		return log, err
	}
	return log, log.Check(cp)
}

// DescribeVerified is DescribeChecked, and also reads the last record applied from each partition
// that is not paused. Only that shows a log that lost its end and grew again.
func DescribeVerified(ctx context.Context, q queue.Queue, stream *catalog.Stream, cp *database.Checkpoint) (Log, error) {
	log, err := DescribeChecked(ctx, q, stream, cp)
	if err != nil {
		return log, err
	}
	return log, Backlog{Log: &log, Checkpoint: cp}.Read(ctx, nil)
}

// Check extends a checkpoint to the log's partitions, and returns the gap that the watermarks
// show, if any. It leaves paused partitions alone, unless the whole log was replaced.
func (l *Log) Check(cp *database.Checkpoint) error {
	if err := Covers(&l.Log, cp.LogID, len(cp.Partitions)); err != nil {
		return err
	}
	cp.Cover(len(l.Partitions))
	for p, at := range cp.Partitions {
		gap := FindGap(&l.Log, cp.LogID, p, at.Offset)
		if gap == nil && at.Partial.Writes > 0 && at.Offset == l.Partitions[p].High {
			gap = newGap(Truncated, &l.Log, p, at.Offset) // The log has lost a record that is half applied.
		}
		if gap == nil {
			gap = FindGap(&l.Log, cp.LogID, p, at.Needed()) // The log may have lost records that a fill needs.
		}
		if gap != nil && (!at.Paused || gap.Cause == Replaced) {
			return gap.Fault()
		}
	}
	return nil
}

// Depth counts the records that a checkpoint has not passed, with those that a table has still to be filled with.
func (l *Log) Depth(cp *database.Checkpoint) (records int64) {
	for p, marks := range l.Partitions {
		from := marks.Low
		if p < len(cp.Partitions) && cp.LogID == l.ID {
			from = cp.Partitions[p].Offset
			records += cp.Partitions[p].FillRecords()
		}
		records += max(marks.High-from, 0)
	}
	return records
}

// AllPartitions returns the number of each of the log's partitions.
func (l *Log) AllPartitions() []int {
	all := make([]int, len(l.Partitions))
	for p := range all {
		all[p] = p
	}
	return all
}

// Clamp cuts a span of one of the log's partitions to the records that the log holds. The result may be empty.
func (l *Log) Clamp(span queue.Span) queue.Span {
	marks := l.Partitions[span.Partition]
	span.To = min(span.To, marks.Stable)
	span.From = min(max(span.From, marks.Low), span.To)
	return span
}

// Ends returns how far each partition can be read.
func (l *Log) Ends() []int64 {
	ends := make([]int64, len(l.Partitions))
	for p, marks := range l.Partitions {
		ends[p] = marks.Stable
	}
	return ends
}

// TimeAt returns a lower bound on the append time of the first record at or after an offset, or zero if there is no
// record. That is the record's own time, or the Unix epoch if the record carries its producer's time, which cannot be
// trusted.
func (l *Log) TimeAt(ctx context.Context, partition int, offset int64) (time.Time, error) {
	first, err := l.RecordAt(ctx, partition, offset)
	if !first.HasTrustedTime() {
		return time.Unix(0, 0), err
	}
	return first.Time, err
}

// RecordAt returns the first record at or after an offset, or the zero Record if there is none.
func (l *Log) RecordAt(ctx context.Context, partition int, offset int64) (queue.Record, error) {
	var first queue.Record
	noteFirst := func(r queue.Record) error {
		if first.Time.IsZero() {
			first = r
		}
		return nil
	}
	// An offset may hold no record. Short reads come first, because a long one fetches ahead.
	end := l.Partitions[partition].Stable
	for length := int64(1); first.Time.IsZero() && offset < end; length *= 16 {
		span := queue.Span{Partition: partition, From: offset, To: min(offset+length, end)}
		if err := l.Queue.Read(ctx, l.Topic, []queue.Span{span}, noteFirst); err != nil {
			return first, err
		}
		offset = span.To
	}
	return first, nil
}

// MarksBefore returns, by partition, the mark of the record just before each span's end.
// A partition has none if that offset is trimmed or holds a transaction marker.
func (l *Log) MarksBefore(ctx context.Context, spans []queue.Span) (map[int]*database.Mark, error) {
	var reads []queue.Span
	for _, span := range spans {
		if span.To > l.Partitions[span.Partition].Low {
			reads = append(reads, queue.Span{Partition: span.Partition, From: span.To - 1, To: span.To})
		}
	}
	marks := map[int]*database.Mark{}
	if len(reads) == 0 {
		return marks, nil
	}
	err := l.Queue.Read(ctx, l.Topic, reads, func(r queue.Record) error {
		marks[r.Partition] = MarkOf(r)
		return nil
	})
	return marks, err
}
