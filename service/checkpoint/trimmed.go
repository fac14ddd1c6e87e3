package checkpoint

import (
	"context"
	"fmt"
	"time"

	"mergeq/client"
	"mergeq/database"
	"mergeq/service/fault"
)

// CheckHeld returns an error if the log may have lost records at or after a position, which
// resolved to an offset of a partition. It asks for the checkpoint only if the log cannot tell.
func (l *Log) CheckHeld(
	ctx context.Context, p Position, partition int, resolved int64, loadCheckpoint func() (*database.Checkpoint, error),
) error {
	low := l.Partitions[partition].Low
	switch {
	case p.kind == earliest, low == 0, resolved > low:
		return nil
	case p.kind != instant && resolved == low:
		return nil
	case p.kind != instant:
		return l.trimmedFault(ctx, partition, fmt.Sprintf("offset %d has been trimmed", resolved))
	}

	// The time resolved to the start of the log, so it depends on how late the trimmed records were.
	cp, err := loadCheckpoint()
	if err != nil {
		return err
	}
	newest, exact := l.newestTrimmed(cp, partition)
	switch {
	case !newest.IsZero() && newest.Before(p.at):
		return nil
	case exact:
		return l.trimmedFault(ctx, partition, fmt.Sprintf("records appended since %s have been trimmed", formatTime(p.at)))
	default:
		return l.trimmedFault(ctx, partition, fmt.Sprintf("records appended since %s may have been trimmed", formatTime(p.at)))
	}
}

// newestTrimmed returns an upper bound on the append times of a partition's trimmed records, or zero if none is known.
// exact is set if it is the last trimmed record's own time. The checkpoint lacks that after a trim that crashed before
// its commit, or that Kafka's own tools or an earlier release made.
func (l *Log) newestTrimmed(cp *database.Checkpoint, partition int) (newest time.Time, exact bool) {
	if cp.LogID != l.ID || partition >= len(cp.Partitions) {
		return time.Time{}, false
	}
	lastTrimmed := l.Partitions[partition].Low - 1
	at := cp.Partitions[partition]
	for _, mark := range []*database.Mark{at.Trimmed, at.Last} {
		if mark != nil && mark.Offset >= lastTrimmed {
			return mark.Time, mark.Offset == lastTrimmed
		}
	}
	return time.Time{}, false
}

func (l *Log) trimmedFault(ctx context.Context, partition int, what string) error {
	low := l.Partitions[partition].Low
	start := fmt.Sprintf("offset %d", low)
	// The time only helps the reader, so the refusal stands without it.
	first, err := l.RecordAt(ctx, partition, low)
	if err == nil && !first.Time.IsZero() {
		start += ", appended at " + formatTime(first.Time)
	}
	f := fault.New(fault.InvalidParameter,
		`partition %d: %s, and the log now begins at %s: use "earliest" to begin there`, partition, what, start)
	f.Facts.Trimmed = &client.LogStart{Partition: partition, Low: low}
	return f
}

func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.999Z") }
