package pairing

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"mergeq/queue"
)

const (
	// tailLength is how many of the last records nearly always hold one that counts.
	tailLength = 8
	// trimLength is how long the topic may grow before it is trimmed.
	trimLength = 256
)

// Topic returns the topic that holds the queue's side. No table's has a hyphen in its name.
func Topic(namespace string) string { return namespace + ".queue-owner" }

// A topic is a log of one partition, used as a variable with compare-and-swap. Each record
// names the offset at which its writer expected it, and counts only if it landed there.
// So a server that lost a race, or froze in the middle of a beat, changes nothing.
type topic struct {
	queue queue.Queue
	name  string
}

// An entry is a record's value.
type entry struct {
	Offset int64 `json:"offset"`
	State  state `json:"state"`
}

// topicOffsets is what a read learned of the topic, and the next write needs.
type topicOffsets struct {
	low, high int64
	// current is the offset of the last record that counts.
	current int64
}

// read returns the state in the last record that counts, or the zero state.
func (t *topic) read(ctx context.Context) (state, topicOffsets, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	log := t.queue.Describe(ctx, t.name)[0]
	switch {
	case errors.Is(log.Err, queue.ErrNoTopic):
		return state{}, topicOffsets{}, nil
	case log.Err != nil:
		return state{}, topicOffsets{}, fmt.Errorf("queue: %w", log.Err)
	case len(log.Partitions) == 0:
		return state{}, topicOffsets{}, fmt.Errorf("queue: the topic %s is listed without partitions", t.name)
	}
	marks := log.Partitions[0]
	// Only records that lost a race follow the one that counts, so it is nearly always in the tail.
	tail := max(marks.Low, marks.Stable-tailLength)
	last, err := t.lastEntry(ctx, tail, marks.Stable)
	if err == nil && !last.State.paired() {
		last, err = t.lastEntry(ctx, marks.Low, tail)
	}
	if err != nil {
		return state{}, topicOffsets{}, fmt.Errorf("queue: %w", err)
	}
	return last.State, topicOffsets{low: marks.Low, high: marks.High, current: last.Offset}, nil
}

// lastEntry returns the last entry that counts in a range of offsets, or the zero entry.
func (t *topic) lastEntry(ctx context.Context, from, to int64) (entry, error) {
	var last entry
	if from == to {
		return last, nil
	}
	err := t.queue.Read(ctx, t.name, []queue.Span{{From: from, To: to}}, func(record queue.Record) error {
		var e entry
		readable := json.Unmarshal(record.Value, &e) == nil
		if readable && e.Offset == record.Offset && e.State.paired() {
			last = e
		}
		return nil
	})
	return last, err
}

// write appends a state, which counts only if the topic has not grown since it was read.
func (t *topic) write(ctx context.Context, read topicOffsets, next state) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	value, err := json.Marshal(entry{Offset: read.high, State: next})
	if err != nil {
		return err
	}
	if read.high == 0 {
		if err := t.queue.Ensure(ctx, t.name, 1); err != nil {
			return fmt.Errorf("queue: %w", err)
		}
	}
	// Only a paired server can update and trim, which is how a full disk gets room again.
	if err := t.queue.Append(ctx, t.name, []queue.Record{{Value: value, UseReserve: true}}); err != nil {
		return fmt.Errorf("queue: %w", err)
	}
	if read.current-read.low < trimLength {
		return nil
	}
	// What stays is more than any other server is reading just now.
	if err := t.queue.Trim(ctx, t.name, 0, read.current-2*tailLength); err != nil {
		return fmt.Errorf("queue: %w", err)
	}
	return nil
}
