package position

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"mergeq/queue"
	"mergeq/target"
)

// ErrLogMoved means that the log was trimmed or cut since it was described. Describing it again tells which.
var ErrLogMoved = errors.New("the log changed during the update")

// MarkOf returns the mark that identifies a record.
func MarkOf(r queue.Record) *target.Mark {
	return &target.Mark{Offset: r.Offset, Time: r.Time.UTC(), Hash: xxh3.Hash(r.Value)}
}

// Resumed returns a checkpoint with no partition paused.
func Resumed(checkpoint target.Checkpoint) target.Checkpoint {
	checkpoint.Partitions = slices.Clone(checkpoint.Partitions)
	for p := range checkpoint.Partitions {
		checkpoint.Partitions[p].Paused = false
	}
	return checkpoint
}

// Check extends a checkpoint to the log's partitions, and returns the gap that the watermarks
// show, if any. It leaves paused partitions alone, unless the whole log was replaced.
func (l *Log) Check(checkpoint *target.Checkpoint) error {
	if err := Covers(&l.Log, checkpoint.LogID, len(checkpoint.Partitions)); err != nil {
		return err
	}
	checkpoint.Cover(len(l.Partitions))
	for p, at := range checkpoint.Partitions {
		gap := FindGap(&l.Log, checkpoint.LogID, p, at.Offset)
		if gap == nil && at.Partial.Writes > 0 && at.Offset == l.Partitions[p].High {
			gap = NewGap(Truncated, &l.Log, p, at.Offset) // The log has lost a record that is half applied.
		}
		if gap != nil && (!at.Paused || gap.Cause == Replaced) {
			return gap.Fault()
		}
	}
	return nil
}

// Depth counts the records that a checkpoint has not passed.
func (l *Log) Depth(checkpoint *target.Checkpoint) (records int64) {
	for p, marks := range l.Partitions {
		from := marks.Low
		if p < len(checkpoint.Partitions) && checkpoint.LogID == l.ID {
			from = checkpoint.Partitions[p].Offset
		}
		records += max(marks.High-from, 0)
	}
	return records
}

// Ends returns how far each partition can be read.
func (l *Log) Ends() []int64 {
	ends := make([]int64, len(l.Partitions))
	for p, marks := range l.Partitions {
		ends[p] = marks.Stable
	}
	return ends
}

// A Backlog is the records of a log from a checkpoint, which has passed Check, to an end in each partition.
type Backlog struct {
	Log        *Log
	Checkpoint *target.Checkpoint
	// Ends is nil to read no record, and so only check the log. Paused partitions are never read.
	Ends []int64
}

func (b Backlog) end(partition int) int64 {
	if partition < len(b.Ends) {
		return b.Ends[partition]
	}
	return 0
}

// Read passes the records to visit. In each partition it first makes sure that the last
// record applied is still in the log as it was, and returns a Rewritten gap if not.
func (b Backlog) Read(ctx context.Context, visit func(queue.Record) error) error {
	positions := b.Checkpoint.Partitions
	unchecked := make([]*target.Mark, len(positions))
	var spans []queue.Span
	for p, at := range positions[:len(b.Log.Partitions)] {
		if at.Paused {
			continue
		}
		span := queue.Span{Partition: p, From: at.Offset, To: max(b.end(p), at.Offset)}
		if at.Last != nil && at.Last.Offset >= b.Log.Partitions[p].Low {
			unchecked[p] = at.Last
			span.From, span.To = at.Last.Offset, max(span.To, at.Last.Offset+1)
		}
		if span.From < span.To {
			spans = append(spans, span)
		}
	}
	if len(spans) == 0 {
		return nil
	}

	err := b.Log.Queue.Read(ctx, b.Log.Topic, spans, func(r queue.Record) error {
		last, applied := unchecked[r.Partition], r.Offset < positions[r.Partition].Offset
		unchecked[r.Partition] = nil
		switch {
		case last != nil && !matches(r, last), last == nil && applied:
			return b.rewritten(r.Partition)
		case applied, r.Offset >= b.end(r.Partition):
			return nil
		default:
			return visit(r)
		}
	})
	if errors.Is(err, queue.ErrOutOfRange) {
		return fmt.Errorf("queue: %w: %w", ErrLogMoved, err)
	}
	if missing := slices.IndexFunc(unchecked, func(m *target.Mark) bool { return m != nil }); err == nil && missing >= 0 {
		return b.rewritten(missing)
	}
	return err
}

func matches(r queue.Record, mark *target.Mark) bool {
	return r.Offset == mark.Offset && r.Time.Equal(mark.Time) && xxh3.Hash(r.Value) == mark.Hash
}

func (b Backlog) rewritten(partition int) error {
	return NewGap(Rewritten, &b.Log.Log, partition, b.Checkpoint.Partitions[partition].Offset).Fault()
}
