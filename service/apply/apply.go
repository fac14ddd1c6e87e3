// Package apply is the body of one transaction: it loads the rows that some records
// touch, folds their writes, stores the result, and sets aside the writes that fail.
//
// A job applies a prefix of its source. Its budget can end that prefix at any write, also
// inside a record, and at least one write is always taken. A record's sequence number and
// idempotency key are claimed with its first write, so the job that continues a record is
// told the verdict and does not ask again.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/mempool"
	"mergeq/table"
)

// A Source passes records to visit. Each call starts again from the first.
type Source func(ctx context.Context, visit func(queue.Record) error) error

// Records returns a Source of records that are in memory.
func Records(records []queue.Record) Source {
	return func(_ context.Context, visit func(queue.Record) error) error {
		for _, record := range records {
			if err := visit(record); err != nil {
				return err
			}
		}
		return nil
	}
}

// RejectAllOrphans, as Job.RejectOrphansUntil, rejects every write that breaks a foreign key.
var RejectAllOrphans = time.Unix(1<<60, 0)

// A Job is some records to apply to a table.
type Job struct {
	Table *table.Table
	// TableFor, if set, returns the table that a record is read under, which may be an earlier
	// definition of Table. It is called from one goroutine at a time, which is not Run's.
	TableFor func(context.Context, *queue.Record) (*table.Table, error)
	Source   Source
	// From, if set, is where the source starts in each partition, which may be inside a record.
	From []database.PartitionCheckpoint

	Budget Budget
	// Memory, if set, is grown to cover what the job holds. If it cannot be, the job fails with *NoMemoryError.
	Memory *mempool.Reservation
	// RejectOrphansUntil is the latest append time at which a write that breaks a foreign key is
	// rejected. A later one fails the job with *ForeignKeyError.
	RejectOrphansUntil time.Time
	// OnlyKey, if set, leaves out the writes to all other canonical keys, and the records that have only those.
	OnlyKey string
}

// ForeignKeyError is a record that breaks a foreign key, and may be waiting for another table's writes.
type ForeignKeyError struct {
	Partition int
	Offset    int64
	Time      time.Time
	// Deletes is set if the write waits for children to go, and not for a parent to come.
	Deletes bool
}

func (b *ForeignKeyError) Error() string {
	return fmt.Sprintf("the record at offset %d of partition %d breaks a foreign key", b.Offset, b.Partition)
}

// Counts say what became of some records. Duplicates, Ignored and Rejected are among the Writes.
// A record counts with its last write.
type Counts struct {
	Records    int64           `json:"records"`
	Writes     int64           `json:"writes"`
	Duplicates int64           `json:"duplicates"`
	Ignored    int64           `json:"ignored"`
	Rejected   int64           `json:"rejected"`
	Rows       table.RowCounts `json:"rows"`
}

// Add adds other counts to c.
func (c *Counts) Add(other Counts) {
	c.Records += other.Records
	c.Writes += other.Writes
	c.Duplicates += other.Duplicates
	c.Ignored += other.Ignored
	c.Rejected += other.Rejected
	c.Rows.Inserted += other.Rows.Inserted
	c.Rows.Changed += other.Rows.Changed
	c.Rows.Deleted += other.Rows.Deleted
}

// MaxListedRejects is how many of a request's rejects an answer lists.
const MaxListedRejects = 1000

// A Result is what a job did. After an error only Attempted is set.
type Result struct {
	Counts
	// Rejects holds the first MaxListedRejects of those that were stored, or fewer if they are large.
	Rejects []database.Reject
	// Last holds the last record that was applied from each partition, in whole or in part.
	Last map[int]Applied
	// Finished is false if the job ended before its source did.
	Finished bool
	// Attempted counts the writes that a failed job had taken on. A smaller job may succeed.
	Attempted int
	// Busy is how long the job took, without its waits for the source.
	Busy time.Duration
}

// Applied describes a record that a job has applied. It leaves out the record's text, since
// a job keeps one for each partition and a record may be large.
type Applied struct {
	database.Mark
	// Partial is set if the job ended inside the record.
	Partial database.Partial
	// Producers are the partition's, as of this record.
	Producers []database.Producer
	// Sequence and ProducerTime are those of the queue.Record.
	Sequence     uint64
	ProducerTime bool
}

// Run applies a job. It first merges all the writes and stores each row once. If a row breaks
// a constraint of its own, it merges again behind a screen. If the database still refuses,
// it replays the writes in order. After an error the transaction must be rolled back.
func Run(ctx context.Context, store Database, job Job) (Result, error) {
	ctx, clock := newClock(ctx, job.Budget)
	defer clock.stop()
	p := newPass(store, &job, clock, nil)
	merge := func() error { return p.run(ctx, p.merge) }
	err := store.try(ctx, merge)

	if refusal, ok := errors.AsType[*database.Refusal](err); ok && refusal.Fault == database.OwnValues {
		screen, screenErr := store.constraintCheck(ctx, job.Table)
		if screenErr != nil {
			err = screenErr
		} else if screen != nil {
			p = p.again(screen)
			err = store.try(ctx, merge)
		}
	}
	if database.IsRowFault(err) {
		p = p.again(nil)
		err = p.run(ctx, p.replay)
	}

	if err != nil && errors.Is(context.Cause(ctx), ErrTooLong) {
		err = ErrTooLong
	}
	if err != nil {
		return Result{Attempted: cmp.Or(p.reached, p.reachedBefore)}, err
	}
	return p.result(), nil
}
