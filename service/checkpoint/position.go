package checkpoint

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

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

var namedPositions = map[string]Position{"stored": Stored, "earliest": Earliest, "latest": Latest}

// At returns the position of the first record appended at or after a time.
func At(t time.Time) Position { return Position{kind: instant, at: t} }

// Time returns the time that a position names, if it names one.
func (p Position) Time() (time.Time, bool) { return p.at, p.kind == instant }

// ParsePosition reads a name, an offset, a time, or a time ago such as "-30m" or "30 minutes ago".
func ParsePosition(text string, now time.Time) (Position, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if named, ok := namedPositions[text]; ok {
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

// parseAgo reads "-30m" or "30 minutes ago".
func parseAgo(text string) (time.Duration, bool) {
	length, ok := strings.CutPrefix(text, "-")
	if !ok {
		length, ok = strings.CutSuffix(text, " ago")
	}
	if !ok {
		return 0, false
	}
	length = unitNames.Replace(length)
	// time.ParseDuration knows no days, and takes a "0" without a unit.
	if number, inDays := strings.CutSuffix(length, "d"); inDays {
		days, err := strconv.ParseUint(number, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err == nil
	}
	ago, err := time.ParseDuration(length)
	return ago, err == nil && ago >= 0 && length != "0"
}

// SelectPartitions checks a choice of partitions. None means all.
func SelectPartitions(chosen []int, partitions int) ([]int, error) {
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

// ResolveAll is Resolve for several partitions. It returns their offsets in the same order.
func (l *Log) ResolveAll(ctx context.Context, p Position, partitions []int, storedOffset func(partition int) int64) ([]int64, error) {
	offsets := make([]int64, len(partitions))
	resolve := func(ctx context.Context, i int) (err error) {
		offsets[i], err = l.Resolve(ctx, p, partitions[i], storedOffset(partitions[i]))
		return err
	}
	// Only a time needs the queue. The others are on the path of every update, and start no goroutine.
	if p.kind == instant {
		if err := Concurrently(ctx, len(partitions), MaxCalls, resolve); err != nil {
			return nil, err
		}
		return offsets, nil
	}
	for i := range partitions {
		if err := resolve(ctx, i); err != nil {
			return nil, err
		}
	}
	return offsets, nil
}
