// Package apply is the body of one transaction: it loads the rows that some records
// touch, folds their writes, stores the result, and sets aside the writes that fail.
package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mergeq/queue"
	"mergeq/table"
	"mergeq/target"
)

// A Store is what a job needs of a transaction. See target.Tx.
type Store interface {
	Load(ctx context.Context, t *table.Table, columns []int, rows []table.Row, found func(i int)) error
	Store(ctx context.Context, t *table.Table, changes table.Changes) (table.RowCounts, error)
	Screen(ctx context.Context, t *table.Table) (*target.Screen, error)
	Recall(ctx context.Context, memos []*target.Memo) error
	Remember(ctx context.Context, memos []*target.Memo) error
	Try(ctx context.Context, fn func() error) error
}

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

// A Budget ends a job early, after a whole record.
type Budget struct {
	// Bytes is the memory for rows, idempotency keys and rejects.
	Bytes int
	// Time is how long row locks may be held, or 0 for no limit.
	Time time.Duration
	// Spill stores the rows and goes on when memory runs out, for a job that cannot be split.
	Spill bool
}

// Forever, as Job.Orphans, rejects every write that breaks a foreign key.
var Forever = time.Unix(1<<60, 0)

// A Job is some records to apply to a table.
type Job struct {
	Table  *table.Table
	Source Source
	Budget Budget
	// Orphans is the latest append time at which a write that breaks a foreign key is
	// rejected. A later one fails the job with *Blocked.
	Orphans time.Time
	// Senders are as of the record before the first.
	Senders []target.Sender
	// Key, if set, leaves out the writes to all other canonical keys.
	Key string
}

// Blocked is a record that breaks a foreign key, and may be waiting for another table's writes.
type Blocked struct {
	Partition int
	Offset    int64
	Time      time.Time
	// Deletes is set if the write waits for children to go, and not for a parent to come.
	Deletes bool
}

func (b *Blocked) Error() string {
	return fmt.Sprintf("the record at offset %d of partition %d breaks a foreign key", b.Offset, b.Partition)
}

// Counts say what became of some records. Duplicates, Ignored and Rejected are among the Writes.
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

// A Result is what a job did.
type Result struct {
	Counts
	// Rejects are in queue order, and are the caller's to store.
	Rejects []target.Reject
	// Last holds the last record applied from each partition.
	Last map[int]queue.Record
	// Senders are as of the last record applied.
	Senders []target.Sender
	// Finished is false if the job ended before its source did.
	Finished bool
}

// Run applies a job. It first merges all the writes and stores each row once. If a row breaks
// a constraint of its own, it merges again behind a screen. If the database still refuses,
// it replays the writes in order. After an error the transaction must be rolled back.
func Run(ctx context.Context, store Store, job Job) (Result, error) {
	p := newPass(store, &job, nil)
	merge := func() error { return p.run(ctx, p.merge) }
	err := store.Try(ctx, merge)
	if refusal, ok := errors.AsType[*target.Refusal](err); ok && refusal.Fault == target.OwnValues {
		screen, screenErr := store.Screen(ctx, job.Table)
		if screenErr != nil {
			return Result{}, screenErr
		}
		if screen != nil {
			p = newPass(store, &job, screen)
			err = store.Try(ctx, merge)
		}
	}
	if target.IsRowFault(err) {
		chunks := p.chunks
		p = newPass(store, &job, nil)
		p.maxChunks = chunks
		err = p.run(ctx, p.replay)
	}
	return p.result(), err
}
