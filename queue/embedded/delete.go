package embedded

import (
	"context"
	"fmt"
	"sync/atomic"

	"mergeq/queue"
)

// deletedPrefix starts the name that a topic has between Delete and Erase. No live topic's name has a space.
const deletedPrefix = "deleted "

var errDeleted = fmt.Errorf("%w: it was deleted", queue.ErrNoTopic)

// Delete implements [queue.Queue]. It only renames the topic, and leaves its records to Erase.
func (q *Queue) Delete(ctx context.Context, name string) error {
	err := q.store.writeLock.run(ctx, func(ctx context.Context) error { return q.markDeleted(ctx, name) })
	if err != nil {
		return fmt.Errorf("delete topic %s: %w", name, err)
	}
	return nil
}

// markDeleted renames a topic, fails the calls that are using it, and takes its waiting
// records out of the next commit. The caller holds the write lock.
func (q *Queue) markDeleted(ctx context.Context, name string) error {
	t := q.topics[name]
	if t == nil {
		return nil
	}
	newName := deletedPrefix + t.id
	if err := q.store.renameTopic(ctx, name, newName); err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	renamed := &topic{id: t.id}
	for _, p := range t.partitions {
		p.deleted.Store(true)
		if q.openGroup != nil {
			q.openGroup.drop(p)
		}
		// Erase must still be able to trim the partition, so it gets a copy without the mark.
		unmarked := *p
		unmarked.deleted = new(atomic.Bool)
		renamed.partitions = append(renamed.partitions, &unmarked)
	}
	delete(q.topics, name)
	q.topics[newName] = renamed
	return nil
}

func (s *store) renameTopic(ctx context.Context, name, newName string) error {
	return s.transact(ctx, func() error {
		if err := s.exec(ctx, `UPDATE topics SET name = ? WHERE name = ?`, newName, name); err != nil {
			return err
		}
		return s.exec(ctx, `UPDATE partitions SET topic = ? WHERE topic = ?`, newName, name)
	})
}
