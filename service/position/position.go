// Package position relates offsets to a log: the ways to name one, and the ways that a log can lose one.
package position

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"mergeq/queue"
	"mergeq/service/fault"
	"mergeq/table"
)

type kind int

const (
	stored kind = iota
	earliest
	latest
	offset
	instant
)

// A Position names an offset in any partition.
type Position struct {
	kind   kind
	offset int64
	at     time.Time
}

// The positions with names.
var (
	Stored   = Position{kind: stored}
	Earliest = Position{kind: earliest}
	Latest   = Position{kind: latest}
)

// Parse reads a name, an offset, a time, or a time ago such as "-30m" or "30 minutes ago".
func Parse(text string, now time.Time) (Position, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if named, ok := map[string]Position{"stored": Stored, "earliest": Earliest, "latest": Latest}[text]; ok {
		return named, nil
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && n >= 0 {
		return Position{kind: offset, offset: n}, nil
	}
	if ago, ok := parseAgo(text); ok {
		return Position{kind: instant, at: now.Add(-ago)}, nil
	}
	// A query string turns the plus of a zone into a space.
	for _, spelling := range []string{text, strings.Replace(text, " ", "+", 1)} {
		if at, err := table.ParseTime(spelling); err == nil {
			return Position{kind: instant, at: at}, nil
		}
	}
	return Position{}, fault.New(fault.InvalidParameter,
		`%.80q is not a position: use "earliest", "latest", "stored", an offset, a time such as "2024-03-10T08:00:00Z", or a time ago such as "-30m"`, text)
}

var unitNames = strings.NewReplacer(
	" ", "", "seconds", "s", "second", "s", "minutes", "m", "minute", "m", "hours", "h", "hour", "h", "days", "d", "day", "d")

func parseAgo(text string) (time.Duration, bool) {
	length, ok := strings.CutPrefix(text, "-")
	if !ok {
		length, ok = strings.CutSuffix(text, " ago")
	}
	length = unitNames.Replace(length)
	if days, err := strconv.ParseUint(strings.TrimSuffix(length, "d"), 10, 16); err == nil && strings.HasSuffix(length, "d") {
		return time.Duration(days) * 24 * time.Hour, ok
	}
	ago, err := time.ParseDuration(length)
	return ago, ok && err == nil && ago >= 0 && length != "0"
}

// A Log is a topic as it was at one moment.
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

// Select checks a choice of partitions. None means all.
func Select(chosen []int, partitions int) ([]int, error) {
	var selected []int
	isChosen := make([]bool, partitions)
	for _, p := range chosen {
		if p < 0 || p >= partitions {
			return nil, fault.New(fault.InvalidParameter, "there is no partition %d: the table's are 0 to %d", p, partitions-1)
		}
		isChosen[p] = true
	}
	for p := range partitions {
		if isChosen[p] || len(chosen) == 0 {
			selected = append(selected, p)
		}
	}
	return selected, nil
}

// Resolve returns the offset of a position. One given as a number, or stored, may be outside the log.
func (l *Log) Resolve(ctx context.Context, p Position, partition int, storedOffset int64) (int64, error) {
	marks := l.Partitions[partition]
	switch p.kind {
	case earliest:
		return marks.Low, nil
	case latest:
		return marks.Stable, nil
	case offset:
		return p.offset, nil
	case stored:
		return storedOffset, nil
	}
	if p.at.Unix() <= 0 {
		return marks.Low, nil
	}
	at, err := l.Queue.OffsetAt(ctx, l.Topic, partition, p.at)
	if err != nil {
		return 0, fmt.Errorf("queue: %w", err)
	}
	return min(at, marks.Stable), nil
}

// At returns the position of the first record appended at or after a time.
func At(t time.Time) Position { return Position{kind: instant, at: t} }

// TimeAt returns the append time of the first record at or after an offset, or zero if there is none.
func (l *Log) TimeAt(ctx context.Context, partition int, offset int64) (at time.Time, err error) {
	// Short reads come first, because a long one fetches ahead.
	for length := int64(1); at.IsZero() && err == nil && offset < l.Partitions[partition].Stable; length *= 16 {
		span := queue.Span{Partition: partition, From: offset, To: min(offset+length, l.Partitions[partition].Stable)}
		err = l.Queue.Read(ctx, l.Topic, []queue.Span{span}, func(r queue.Record) error {
			if at.IsZero() {
				at = r.Time
			}
			return nil
		})
		offset = span.To
	}
	return at, err
}
