package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"mergeq/database"
	"mergeq/queue"
)

// ErrLogMoved means that the log was trimmed or cut since it was described. Describing it again tells which.
var ErrLogMoved = errors.New("the log changed during the update")

// MarkOf returns the mark that identifies a record.
func MarkOf(r queue.Record) *database.Mark {
	return &database.Mark{Offset: r.Offset, Time: r.Time.UTC(), Hash: xxh3.Hash(r.Value)}
}

// Resumed returns a checkpoint with no partition paused.
func Resumed(cp database.Checkpoint) database.Checkpoint {
	cp.Partitions = slices.Clone(cp.Partitions)
	for p := range cp.Partitions {
		cp.Partitions[p].Paused = false
	}
	return cp
}

// A Backlog is the records of a log from a checkpoint, which has passed Check, to an end in each partition.
type Backlog struct {
	Log        *Log
	Checkpoint *database.Checkpoint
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
// In a foreign log that record may be missing, but no other may have its place.
func (b Backlog) Read(ctx context.Context, visit func(queue.Record) error) error {
	spans, expected := b.plan()
	if len(spans) == 0 {
		return nil
	}
	err := b.Log.Queue.Read(ctx, b.Log.Topic, spans, func(r queue.Record) error {
		applied := r.Offset < b.Checkpoint.Offset(r.Partition)
		// Only the first record that is read from a partition is compared with its mark.
		mark := expected[r.Partition]
		expected[r.Partition] = nil
		if mark != nil && b.Log.Foreign && r.Offset > mark.Offset {
			mark = nil // Compaction has taken it.
		}
		switch {
		case mark != nil && !matches(r, mark):
			return b.rewritten(r.Partition)
		case mark == nil && applied:
			return b.rewritten(r.Partition) // The offsets between the mark and the checkpoint held no record before.
		case applied || r.Offset >= b.end(r.Partition):
			return nil
		default:
			return visit(r)
		}
	})
	if errors.Is(err, queue.ErrOutOfRange) {
		return fmt.Errorf("queue: %w: %w", ErrLogMoved, err)
	}
	if err != nil {
		return err
	}
	// A mark that is left means that its partition gave no record at all.
	for partition, mark := range expected {
		if mark != nil && !b.Log.Foreign {
			return b.rewritten(partition)
		}
	}
	return nil
}

// plan returns the spans to read, and by partition the mark that the first record must match, or nil.
// A span starts at the last record applied, unless that has been trimmed.
func (b Backlog) plan() (spans []queue.Span, expected []*database.Mark) {
	expected = make([]*database.Mark, len(b.Log.Partitions))
	for p, marks := range b.Log.Partitions {
		at := b.Checkpoint.Partitions[p]
		if at.Paused {
			continue
		}
		span := queue.Span{Partition: p, From: at.Offset, To: max(b.end(p), at.Offset)}
		if at.Last != nil && at.Last.Offset >= marks.Low {
			expected[p] = at.Last
			span.From = at.Last.Offset
			span.To = max(span.To, at.Last.Offset+1)
		}
		if span.From < span.To {
			spans = append(spans, span)
		}
	}
	return spans, expected
}

func matches(r queue.Record, mark *database.Mark) bool {
	return r.Offset == mark.Offset && r.Time.Equal(mark.Time) && xxh3.Hash(r.Value) == mark.Hash
}

func (b Backlog) rewritten(partition int) error {
	return newGap(Rewritten, &b.Log.Log, partition, b.Checkpoint.Partitions[partition].Offset).Fault()
}
