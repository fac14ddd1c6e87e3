package embedded

import (
	"context"
	"database/sql"
	"errors"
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

// A partition changes only under both the write lock and Queue.mu, so either is enough to read it.
type partition struct {
	// id is the partition's key in the file. It is unique among all topics.
	id int64
	// The partition holds the offsets [low, high).
	low, high int64
	// time is that of the latest append, in Unix nanoseconds.
	time int64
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
	return q.store.writeLock.run(ctx, func(ctx context.Context) error {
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

// topic finds a topic by its name. The caller holds mu.
func (q *Queue) topic(name string) (*topic, error) {
	if t := q.topics[name]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("%w: %s", queue.ErrNoTopic, name)
}

// partition finds a partition by its topic and number. The caller holds mu.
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

// snapshot returns a copy of a partition as it is now, which may be read without a lock.
func (q *Queue) snapshot(name string, number int) (*partition, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	p, err := q.partition(name, number)
	if err != nil {
		return nil, err
	}
	return new(*p), nil
}

// growTopic stores a topic if it is new, and adds partitions to both the file and t until it has enough.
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

// loadTopics reads the topics and their watermarks from the file, when the queue is opened.
func (s *store) loadTopics(ctx context.Context) (map[string]*topic, error) {
	rows, err := s.pool.QueryContext(ctx, `
		SELECT topic, log_id, number, id, low, time
		FROM partitions LEFT JOIN topics ON name = topic ORDER BY topic, number`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()

	topics := map[string]*topic{}
	for rows.Next() {
		if err := s.loadPartition(ctx, rows, topics); err != nil {
			return nil, err
		}
	}
	return topics, rows.Err()
}

func (s *store) loadPartition(ctx context.Context, row *sql.Rows, topics map[string]*topic) error {
	var (
		name, logID string
		number      int
	)
	p := newPartition()
	if err := row.Scan(&name, &logID, &number, &p.id, &p.low, &p.time); err != nil {
		return fmt.Errorf("%w: %w", errCorrupt, err)
	}
	if topics[name] == nil {
		topics[name] = &topic{id: logID}
	}
	t := topics[name]
	if number != len(t.partitions) {
		return fmt.Errorf("%w: topic %s has lost partition %d", errCorrupt, name, len(t.partitions))
	}
	if err := s.loadEnd(ctx, p); err != nil {
		return fmt.Errorf("topic %s, partition %d: %w", name, number, err)
	}
	t.partitions = append(t.partitions, p)
	return nil
}

// loadEnd finds where a partition ends. It checks the last batch, because
// a wrong count there would hand out the same offsets twice.
func (s *store) loadEnd(ctx context.Context, p *partition) error {
	last, err := scanBatch(s.pool.QueryRowContext(ctx, selectBatches+`
		WHERE position BETWEEN ? AND ? ORDER BY position DESC LIMIT 1`, p.position(0), p.position(maxOffset)))
	if errors.Is(err, sql.ErrNoRows) {
		p.high = p.low
		return nil
	}
	if err != nil {
		return err
	}
	p.high = last.end()
	p.time = last.time
	return nil
}

// Compacts implements [queue.Queue]. Only Trim and Delete remove this queue's records.
func (*Queue) Compacts(context.Context, string) (bool, error) { return false, nil }

// KeepsProducerTimes implements [queue.Queue]. No other producer can reach this queue.
func (*Queue) KeepsProducerTimes(context.Context, string) (bool, error) {
	return false, errors.ErrUnsupported
}
