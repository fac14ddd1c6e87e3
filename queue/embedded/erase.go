package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"mergeq/queue"
)

// rewriteFolder holds the new file until it replaces the old one.
const rewriteFolder = "queue.rewrite"

var errForeignReader = errors.New("another program has " + dataFile + " open: close it, and try again")

// Erase implements [queue.Queue]. It needs as much free space as the remaining records take.
func (q *Queue) Erase(ctx context.Context) error {
	if err := q.erase(ctx); err != nil {
		return fmt.Errorf("erase deleted topics: %w", err)
	}
	return nil
}

func (q *Queue) erase(ctx context.Context) error {
	if err := q.eraseLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer q.eraseLock.Release(1)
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
	return q.store.writeLock.run(ctx, func(ctx context.Context) error {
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

// rewrite replaces the file with one that holds only the live rows. Nothing less erases deleted
// ones: when SQLite moves rows between pages it leaves copies behind, even under secure_delete.
//
// A plain VACUUM would stop every append for as long as it ran. So a snapshot is copied while the
// queue works on, and calls wait only while the copy catches up. The caller holds q.eraseLock.
func (q *Queue) rewrite(ctx context.Context) error {
	if err := q.checkSpaceForCopy(); err != nil {
		return err
	}
	path, err := q.store.copySnapshot(ctx)
	if err != nil {
		return errors.Join(err, q.store.removeCopy())
	}
	err = q.replaceWith(context.WithoutCancel(ctx), path)
	return errors.Join(err, q.store.removeCopy())
}

func (q *Queue) checkSpaceForCopy() error {
	info, err := os.Stat(q.store.path)
	if err != nil {
		return err
	}
	q.disk.measure()
	if info.Size() > q.disk.available.Load() {
		return fmt.Errorf("%w: erasing needs room for a copy of %s", queue.ErrFull, dataFile)
	}
	return nil
}

func (s *store) copyFolder() string { return filepath.Join(filepath.Dir(s.path), rewriteFolder) }

func (s *store) removeCopy() error { return os.RemoveAll(s.copyFolder()) }

// copySnapshot copies the live rows into a new file, and returns its path. It does not take the
// read lock, since that would hold up checkpoints of the WAL, and the appends behind them.
func (s *store) copySnapshot(ctx context.Context) (path string, err error) {
	if err := s.removeCopy(); err != nil {
		return "", err
	}
	if err := os.Mkdir(s.copyFolder(), 0o700); err != nil {
		return "", err
	}
	path = filepath.Join(s.copyFolder(), dataFile)
	if err := createPrivate(path); err != nil {
		return "", err
	}
	if _, err := s.pool.ExecContext(ctx, `VACUUM INTO ?`, path); err != nil {
		return "", fmt.Errorf("copy %s: %w", dataFile, err)
	}
	// Most of the copy reaches the disk here, while no call waits for it.
	return path, syncPath(path)
}

// replaceWith brings a copy up to date, and makes it the queue's file.
func (q *Queue) replaceWith(ctx context.Context, path string) error {
	q.store.writeLock.lock()
	defer q.store.writeLock.unlock()
	if err := q.store.catchUp(ctx, path, q.topics); err != nil {
		return fmt.Errorf("bring the copy of %s up to date: %w", dataFile, err)
	}
	return q.store.swap(ctx, path)
}

// catchUp repeats in a copy what was appended, trimmed, created and renamed since its snapshot.
func (s *store) catchUp(ctx context.Context, path string, topics map[string]*topic) error {
	if err := s.exec(ctx, `ATTACH ? AS copy`, path); err != nil {
		return err
	}
	err := s.transact(ctx, func() error {
		for _, t := range topics {
			for _, p := range t.partitions {
				if err := s.catchUpBatches(ctx, p); err != nil {
					return err
				}
			}
		}
		return s.exec(ctx, `
			DELETE FROM copy.partitions;
			DELETE FROM copy.topics;
			INSERT INTO copy.topics SELECT * FROM main.topics;
			INSERT INTO copy.partitions SELECT * FROM main.partitions`)
	})
	return errors.Join(err, s.exec(ctx, `DETACH copy`))
}

// catchUpBatches repeats one partition's trims and appends in the copy.
// It relies on a batch never changing, and on new ones coming only at a partition's end.
func (s *store) catchUpBatches(ctx context.Context, p *partition) error {
	err := s.exec(ctx, `DELETE FROM copy.batches WHERE position >= ?1 AND position < ?2 AND position + count <= ?2`,
		p.position(0), p.position(p.low))
	if err != nil {
		return err
	}
	return s.exec(ctx, `
		INSERT INTO copy.batches SELECT * FROM main.batches
		WHERE position >= coalesce((SELECT max(position) + 1 FROM copy.batches WHERE position BETWEEN ?1 AND ?2), ?1)
		AND position <= ?2`, p.position(0), p.position(maxOffset))
}

// swap renames a file over the queue's. A crash leaves one or the other, and both hold
// every record. If it fails halfway the store stays closed, since no later commit would be safe.
func (s *store) swap(ctx context.Context, path string) error {
	if err := syncPath(path); err != nil {
		return err
	}
	s.readLock.lock()
	defer s.readLock.unlock()
	if err := s.disconnect(); err != nil {
		return err
	}
	if err := s.checkWALIsGone(); err != nil {
		return errors.Join(err, s.connect(ctx))
	}
	if err := os.Rename(path, s.path); err != nil {
		return errors.Join(err, s.connect(ctx))
	}
	if err := syncPath(filepath.Dir(s.path)); err != nil {
		return err
	}
	return s.connect(ctx)
}

// checkWALIsGone makes sure that the new file will not meet the old one's WAL, even after a power cut.
// SQLite cannot tell whose a WAL is. It removes the WAL when the last connection of any process closes.
func (s *store) checkWALIsGone() error {
	_, err := os.Stat(s.path + "-wal")
	switch {
	case err == nil:
		return errForeignReader
	case !errors.Is(err, os.ErrNotExist):
		return err
	}
	return syncPath(filepath.Dir(s.path))
}
