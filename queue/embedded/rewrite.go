package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"mergeq/queue"
)

// rewriteFolder holds the new file until it replaces the old one.
const rewriteFolder = "queue.rewrite"

var errForeignReader = errors.New("another program has " + dataFile + " open: close it, and try again")

// rewrite replaces the file with one that holds only the live rows. Nothing less erases deleted
// ones: when SQLite moves rows between pages it leaves copies behind, even under secure_delete.
//
// A plain VACUUM would stop every append for as long as it ran. So a snapshot is copied while the
// queue works on, and calls wait only while the copy catches up. The caller holds q.erasing.
func (q *Queue) rewrite(ctx context.Context) error {
	if err := q.checkRoomForCopy(); err != nil {
		return err
	}
	path, err := q.store.copySnapshot(ctx)
	if err == nil {
		err = q.replaceWith(context.WithoutCancel(ctx), path)
	}
	return errors.Join(err, q.store.removeCopy())
}

func (q *Queue) checkRoomForCopy() error {
	info, err := os.Stat(q.store.path)
	if err != nil {
		return err
	}
	q.disk.measure()
	if info.Size() > q.disk.room.Load() {
		return fmt.Errorf("%w: erasing needs room for a copy of %s", queue.ErrFull, dataFile)
	}
	return nil
}

func (s *store) copyFolder() string { return filepath.Join(filepath.Dir(s.path), rewriteFolder) }

func (s *store) removeCopy() error { return os.RemoveAll(s.copyFolder()) }

// copySnapshot stays outside the reading gate, where it would hold up checkpoints, and appends behind them.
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
	q.store.writing.lock()
	defer q.store.writing.unlock()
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

// catchUpBatches relies on a batch never changing, and on new ones coming only at a partition's end.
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
	s.reading.lock()
	defer s.reading.unlock()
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
