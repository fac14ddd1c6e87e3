package embedded

import (
	"context"
	"fmt"

	"mergeq/queue"
)

// Each step of a trim is one transaction, and waiting appends go between steps.
const (
	// deleteSize and deleteBatches bound a step that frees pages, which writes little.
	deleteSize    = 16 << 20
	deleteBatches = 4096
	// vacuumPages bounds a step that shortens the file, which may move as many pages.
	vacuumPages = 64
)

// Trim implements [queue.Queue]. If it is interrupted, it may have trimmed only some of the records.
func (q *Queue) Trim(ctx context.Context, topic string, partition int, before int64) error {
	q.mu.Lock()
	p, err := q.partition(topic, partition)
	alreadyTrimmed := err == nil && before <= p.low
	q.mu.Unlock()
	if err != nil {
		return err
	}
	if alreadyTrimmed {
		return nil
	}
	if err := q.trimAndShrink(ctx, p, before); err != nil {
		return fmt.Errorf("trim topic %s, partition %d: %w", topic, partition, err)
	}
	return nil
}

func (q *Queue) trimAndShrink(ctx context.Context, p *partition, before int64) error {
	step := func(ctx context.Context) (bool, error) { return q.trimStep(ctx, p, before) }
	if err := q.inSteps(ctx, step); err != nil {
		return err
	}
	return q.inSteps(ctx, q.shrinkStep)
}

// inSteps calls step until it is done, and takes the write lock anew for each call.
func (q *Queue) inSteps(ctx context.Context, step func(context.Context) (done bool, err error)) error {
	for {
		var done bool
		err := q.store.writeLock.run(ctx, func(ctx context.Context) (err error) {
			done, err = step(ctx)
			if err != nil {
				return err
			}
			// Steps must fit in what is left of a full disk, so they must not add up in the WAL.
			return q.store.checkpointWAL(ctx, "PASSIVE")
		})
		if err != nil {
			return err
		}
		if done {
			return nil
		}
	}
}

// trimStep moves a partition's low watermark some way towards before.
func (q *Queue) trimStep(ctx context.Context, p *partition, before int64) (done bool, err error) {
	if p.deleted.Load() {
		return false, errDeleted
	}
	if before > p.high {
		return false, fmt.Errorf("%w: the log ends at %d, before %d", queue.ErrOutOfRange, p.high, before)
	}
	low, err := q.store.stepEnd(ctx, p, before)
	if err != nil {
		return false, err
	}
	if low <= p.low {
		return true, nil
	}
	if err := q.store.raiseLow(ctx, p, low); err != nil {
		return false, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	p.low = low
	return low == before, nil
}

// stepEnd returns how far towards before one step may trim.
func (s *store) stepEnd(ctx context.Context, p *partition, before int64) (int64, error) {
	rows, err := s.writer.QueryContext(ctx,
		`SELECT position, length(records) FROM batches WHERE position >= ? AND position < ? ORDER BY position`,
		p.position(0), p.position(before))
	if err != nil {
		return 0, err
	}
	defer rows.Close()

	var batches, total int
	for rows.Next() {
		var b recordBatch
		var size int
		if err := rows.Scan(&b.position, &size); err != nil {
			return 0, err
		}
		if batches >= deleteBatches || total >= deleteSize {
			return b.first(), nil
		}
		batches++
		total += size
	}
	return before, rows.Err()
}

// raiseLow deletes the batches that lie wholly below low. One that straddles it stays, partly hidden.
func (s *store) raiseLow(ctx context.Context, p *partition, low int64) error {
	return s.transact(ctx, func() error {
		err := s.exec(ctx, `DELETE FROM batches WHERE position >= ?1 AND position < ?2 AND position + count <= ?2`,
			p.position(0), p.position(low))
		if err != nil {
			return err
		}
		return s.exec(ctx, `UPDATE partitions SET low = ?, time = ? WHERE id = ?`, low, p.time, p.id)
	})
}

// shrinkStep gives some free pages back to the disk, and with the last of them the WAL.
func (q *Queue) shrinkStep(ctx context.Context) (done bool, err error) {
	defer q.disk.measure()
	freed, err := q.store.vacuum(ctx)
	if err != nil {
		return false, err
	}
	if freed == vacuumPages {
		return false, nil // There may be more.
	}
	return true, q.store.checkpointWAL(ctx, "TRUNCATE")
}

// vacuum gives up to vacuumPages free pages back to the disk.
// It runs as a query, because the pragma frees one page for each row that is read from it.
func (s *store) vacuum(ctx context.Context) (freed int, err error) {
	rows, err := s.writer.QueryContext(ctx, fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, vacuumPages))
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for rows.Next() {
		freed++
	}
	return freed, rows.Err()
}
