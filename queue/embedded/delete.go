package embedded

import (
	"context"
	"errors"
	"fmt"

	"mergeq/queue"
)

var errDeleted = fmt.Errorf("%w: it was deleted", queue.ErrNoTopic)

// Delete implements [queue.Queue]. It also erases the records from the file and the
// WAL, which takes as long as copying the other topics' records, and as much free space.
func (q *Queue) Delete(ctx context.Context, name string) error {
	if err := q.delete(ctx, name); err != nil {
		return fmt.Errorf("delete topic %s: %w", name, err)
	}
	return nil
}

func (q *Queue) delete(ctx context.Context, name string) error {
	if err := q.deleting.Acquire(ctx, 1); err != nil {
		return err
	}
	defer q.deleting.Release(1)
	// Trimming goes in steps, so other topics' appends do not wait for the whole backlog.
	for number, marks := range q.Describe(ctx, name)[0].Partitions {
		err := q.Trim(ctx, name, number, marks.High)
		if err != nil && !errors.Is(err, queue.ErrNoTopic) {
			return err
		}
	}
	if err := q.store.writing.do(ctx, func(ctx context.Context) error { return q.dropTopic(ctx, name) }); err != nil {
		return err
	}
	// The rest runs for a missing topic too, since an earlier call may have stopped here.
	if err := q.inSteps(ctx, q.shrinkStep); err != nil {
		return err
	}
	return q.rewrite(ctx)
}

// dropTopic removes a topic from the file and from memory, and takes its waiting records
// out of the next commit. It runs inside the writing gate.
func (q *Queue) dropTopic(ctx context.Context, name string) error {
	t := q.topics[name]
	if t == nil {
		return nil
	}
	if err := q.store.deleteTopic(ctx, name, t); err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.topics, name)
	for _, p := range t.partitions {
		p.deleted.Store(true)
		if q.next != nil {
			q.next.drop(p)
		}
	}
	return nil
}

func (s *store) deleteTopic(ctx context.Context, name string, t *topic) error {
	return s.transact(ctx, func() error {
		for _, p := range t.partitions {
			err := s.exec(ctx, `DELETE FROM batches WHERE position BETWEEN ? AND ?`, p.position(0), p.position(maxOffset))
			if err != nil {
				return err
			}
		}
		if err := s.exec(ctx, `DELETE FROM partitions WHERE topic = ?`, name); err != nil {
			return err
		}
		return s.exec(ctx, `DELETE FROM topics WHERE name = ?`, name)
	})
}
