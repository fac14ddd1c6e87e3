package updater

import (
	"context"
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"

	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/position"
	"mergeq/target"
)

func mark(r queue.Record) *target.Mark {
	return &target.Mark{Offset: r.Offset, Time: r.Time.UTC(), Hash: xxh3.Hash(r.Value)}
}

// source reads spans that start at the checkpoint.
func source(log *position.Log, checkpoint *target.Checkpoint, spans []queue.Span) apply.Source {
	return func(ctx context.Context, visit func(queue.Record) error) error {
		for _, span := range spans {
			if at := checkpoint.Partitions[span.Partition]; !at.Paused {
				if err := readAfter(ctx, log, at.Last, span, visit); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// readAfter reads a span, once it has seen that the last record applied is still in the log as it was.
func readAfter(ctx context.Context, log *position.Log, last *target.Mark, span queue.Span, visit func(queue.Record) error) error {
	rewritten := position.NewGap(position.Rewritten, &log.Log, span.Partition, span.From)
	checked, read := last == nil || last.Offset < log.Partitions[span.Partition].Low, span
	if !checked {
		read.From = last.Offset
	}
	if read.From == read.To {
		return nil
	}
	err := log.Queue.Read(ctx, log.Topic, []queue.Span{read}, func(r queue.Record) error {
		if checked && r.Offset >= span.From {
			return visit(r)
		}
		if found := mark(r); checked || found.Offset != last.Offset || found.Hash != last.Hash || !found.Time.Equal(last.Time) {
			return rewritten.Fault()
		}
		checked = true
		return nil
	})
	switch {
	case errors.Is(err, queue.ErrOutOfRange):
		return fmt.Errorf("queue: %w: %w", errLogMoved, err)
	case err == nil && !checked:
		return rewritten.Fault()
	}
	return err
}

// errLogMoved means that the log was trimmed or cut since it was described. Describing it again tells which.
var errLogMoved = errors.New("the log changed during the update")
