package embedded

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/google/uuid"

	"mergeq/queue"
)

// A topic is replaced, never changed, when it gains partitions.
type topic struct {
	id         string
	partitions []*partition
}

// A partition changes only inside the writing gate and under Queue.mu, so either is enough to read it.
type partition struct {
	id        int64
	low, high int64
	time      int64 // Of the latest append.
	// deleted is shared with the snapshots. Once it is set, id may belong to another topic's partition.
	deleted *atomic.Bool
}

func newPartition() *partition { return &partition{deleted: new(atomic.Bool)} }

// A position is a partition's id and an offset in one integer; see schema.sql.
const (
	offsetBits = 44
	maxOffset  = 1<<offsetBits - 1
)

func (p *partition) position(offset int64) int64 { return p.id<<offsetBits | offset }

// Ensure implements [queue.Queue].
func (q *Queue) Ensure(ctx context.Context, name string, partitions int) error {
	if partitions < 1 {
		return fmt.Errorf("topic %s needs at least one partition", name)
	}
	return q.store.writing.do(ctx, func(ctx context.Context) error {
		grown := topic{id: uuid.NewString()}
		if known := q.topics[name]; known != nil {
			grown = *known
		}
		if len(grown.partitions) >= partitions {
			return nil
		}
		if err := q.store.growTopic(ctx, name, &grown, partitions); err != nil {
			return fmt.Errorf("create topic %s: %w", name, err)
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		q.topics[name] = &grown
		return nil
	})
}

// Describe implements [queue.Queue].
func (q *Queue) Describe(_ context.Context, names ...string) []queue.Log {
	logs := make([]queue.Log, len(names))
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, name := range names {
		t, err := q.topic(name)
		if err != nil {
			logs[i].Err = err
			continue
		}
		logs[i] = queue.Log{ID: t.id, Partitions: t.watermarks(), DiskLow: q.disk.low.Load()}
	}
	return logs
}

func (t *topic) watermarks() []queue.Watermarks {
	marks := make([]queue.Watermarks, len(t.partitions))
	for i, p := range t.partitions {
		marks[i] = queue.Watermarks{Low: p.low, Stable: p.high, High: p.high}
	}
	return marks
}

// topic and partition need Queue.mu.
func (q *Queue) topic(name string) (*topic, error) {
	if t := q.topics[name]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("%w: %s", queue.ErrNoTopic, name)
}

func (q *Queue) partition(name string, number int) (*partition, error) {
	t, err := q.topic(name)
	if err != nil {
		return nil, err
	}
	if number < 0 || number >= len(t.partitions) {
		return nil, fmt.Errorf("%w: topic %s has no partition %d", queue.ErrOutOfRange, name, number)
	}
	return t.partitions[number], nil
}

// snapshot returns a copy of a partition as it is now.
func (q *Queue) snapshot(name string, number int) (*partition, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	p, err := q.partition(name, number)
	if err != nil {
		return nil, err
	}
	return new(*p), nil
}

func (s *store) growTopic(ctx context.Context, name string, t *topic, partitions int) error {
	return s.transact(ctx, func() error {
		if err := s.exec(ctx, `INSERT OR IGNORE INTO topics VALUES (?, ?)`, name, t.id); err != nil {
			return err
		}
		for number := len(t.partitions); number < partitions; number++ {
			p := newPartition()
			err := s.writer.QueryRowContext(ctx,
				`INSERT INTO partitions (topic, number) VALUES (?, ?) RETURNING id`, name, number).Scan(&p.id)
			if err != nil {
				return err
			}
			t.partitions = append(t.partitions, p)
		}
		return nil
	})
}
