package embedded

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"mergeq/queue"
)

// deletedPrefix starts the name that a topic has between Delete and Erase. No live topic's name has a space.
const deletedPrefix = "deleted "

var errDeleted = fmt.Errorf("%w: it was deleted", queue.ErrNoTopic)

// Delete implements [queue.Queue]. It only renames the topic, and leaves its records to Erase.
func (q *Queue) Delete(ctx context.Context, name string) error {
	err := q.store.writing.do(ctx, func(ctx context.Context) error { return q.markDeleted(ctx, name) })
	if err != nil {
		return fmt.Errorf("delete topic %s: %w", name, err)
	}
	return nil
}

// markDeleted renames a topic, fails the calls that are using it, and takes its waiting
// records out of the next commit. It runs inside the writing gate.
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
		if q.next != nil {
			q.next.drop(p)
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

// Erase implements [queue.Queue]. It needs as much free space as the remaining records take.
func (q *Queue) Erase(ctx context.Context) error {
	if err := q.erase(ctx); err != nil {
		return fmt.Errorf("erase deleted topics: %w", err)
	}
	return nil
}

func (q *Queue) erase(ctx context.Context) error {
	if err := q.erasing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer q.erasing.Release(1)
	for _, name := range q.deletedTopics() {
		if err := q.dropTopic(ctx, name); err != nil {
			return err
		}
	}
	// The rest runs even if there were none, since an earlier call may have stopped here.
	if err := q.inSteps(ctx, q.shrinkStep); err != nil {
		return err
	}
	return q.rewrite(ctx)
}

func (q *Queue) deletedTopics() (names []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for name := range q.topics {
		if strings.HasPrefix(name, deletedPrefix) {
			names = append(names, name)
		}
	}
	return names
}

// dropTopic removes a deleted topic from the file and from memory.
func (q *Queue) dropTopic(ctx context.Context, name string) error {
	// Trimming goes in steps, so other topics' appends do not wait for the whole backlog.
	for number, marks := range q.Describe(ctx, name)[0].Partitions {
		if err := q.Trim(ctx, name, number, marks.High); err != nil {
			return err
		}
	}
	return q.store.writing.do(ctx, func(ctx context.Context) error {
		if err := q.store.dropTrimmedTopic(ctx, name); err != nil {
			return err
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		delete(q.topics, name)
		return nil
	})
}

func (s *store) dropTrimmedTopic(ctx context.Context, name string) error {
	return s.transact(ctx, func() error {
		if err := s.exec(ctx, `DELETE FROM partitions WHERE topic = ?`, name); err != nil {
			return err
		}
		return s.exec(ctx, `DELETE FROM topics WHERE name = ?`, name)
	})
}
