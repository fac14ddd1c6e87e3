// Package apply is the body of one transaction: it takes a stream's records to its tables' rows. Updates, dry runs,
// direct writes and retried rejects all call [Run], and so do the reads that merge in memory.
//
// Run makes one pass over the job's source (pass.go), which takes each chunk of writes through the stages below.
// The first three belong to the stream, as do the rejects (rejects.go) and the positions. The others belong to the tables,
// and the pass sees them only as a tableWriter. B is Budget.Bytes, and each stage's file gives its bound in full.
//
//	Stage        File            Job                                          Memory
//	decode       decode.go       Parse records ahead, on other goroutines     8 MiB of records, and 5 chunks of up to B/16
//	collate      collate.go      Have the database finish collated keys       a key for each write of one chunk
//	deduplicate  deduplicate.go  Drop records and writes that came before     B/4, or what the rows leave of B
//	fold         fold.go         Load and lock rows, and merge writes in      B with the rejects, and one portion more
//	store        store.go        Store each merged row once                   24 bytes a row
//	isolate      isolate.go      After a refusal, find the writes to blame    as fold, with a copy of one portion's rows
//
// Isolation is off the main path. Only if the database refuses the merged rows does Run go back to a savepoint,
// and read the source again with another tableWriter.
//
// A write reaches all the tables that get it, or none. route.go says which those are. Independent tables fold each
// write together in memory (fanout.go), and tables that can change each other's rows are stored in turn (turns.go).
//
// A job applies a prefix of its source. Its budget (budget.go) can end that prefix at any write, also inside a record,
// and at least one write is always taken. Where jobs end makes no difference to the rows or the rejects. A record's
// sequence number and idempotency key are claimed with its first write, so the job that continues a record is told
// the verdict and does not ask again. The package has no mutex: only decoding runs beside Run's own goroutine.
package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/dedup"
	"mergeq/service/mempool"
	"mergeq/table"
)

// Run applies a job. After an error the transaction must be rolled back.
func Run(ctx context.Context, db Database, job Job) (Result, error) {
	ctx, clock := newClock(ctx, job.Budget)
	defer clock.stop()

	p := newPass(db, &job, clock, mergeWrites)
	err := db.try(ctx, func() error { return p.applySource(ctx) })
	if database.IsRowFault(err) {
		p, err = isolate(ctx, p, err)
	}
	if err == nil {
		return p.result(), nil
	}
	if errors.Is(context.Cause(ctx), ErrTooLong) {
		err = ErrTooLong
	}
	return Result{Attempted: p.lastAttempted()}, err
}

// A Job is some records to apply to a stream's tables.
type Job struct {
	Router *table.Router
	// RouterFor, if set, returns the router that a record is read under, which may have earlier definitions of Router's
	// tables. It is called from one goroutine at a time, which is not Run's.
	RouterFor func(context.Context, *queue.Record) (*table.Router, error)
	// Receives, if set, reports whether a table gets the write at a position. The faults that a table finds
	// in the other writes do not count. It is called from several goroutines at once.
	Receives func(t *table.Table, at Position) bool
	// Retried, if set, makes the job an operator's retry of rejects, whose writes may enter closed periods. The
	// source's record at offset i then holds the write of Retried[i], and Receives is asked about that reject's
	// position.
	Retried []database.Reject

	Source Source
	// From, if set, is where the source starts in each partition, which may be inside a record.
	From []database.PartitionCheckpoint

	// DedupCache, if set, spares the job most reads of the remembered ids and idempotency keys.
	DedupCache *dedup.Cache
	// ClaimNothing drops the duplicates that earlier jobs found, and remembers no id or key.
	ClaimNothing bool

	Budget Budget
	// Memory, if set, is grown to cover what the job holds. If it cannot be, the job fails with *NoMemoryError.
	Memory *mempool.Reservation
	// RejectOrphansUntil is the latest append time at which an orphan, a write that breaks
	// a foreign key, is rejected. A later one fails the job with *ForeignKeyError.
	RejectOrphansUntil time.Time
	// OnlyTable, if set, names the one table to write to. A write that another table finds invalid is still left out.
	OnlyTable string
	// OnlyKey, if set, leaves out the writes to all other canonical keys of OnlyTable.
	OnlyKey string

	// fill is set by RunFill.
	fill *Fill
}

// RejectAllOrphans, as Job.RejectOrphansUntil, rejects every write that breaks a foreign key.
var RejectAllOrphans = time.Unix(1<<60, 0)

// A Source passes records to visit, which may keep them. Each call starts again from the first.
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

// A Result is what a job did. After an error only Attempted is set.
type Result struct {
	Counts
	// Rejects holds the first maxListedRejects of those that were stored, or fewer if they are large.
	Rejects []database.Reject
	// Last holds the last record that was applied from each partition, in whole or in part.
	Last map[int]Applied
	// StoredTwice holds, by partition, the offsets of the records that only their sequence numbers show to be copies.
	StoredTwice map[int][]int64
	// Finished is false if the job ended before its source did.
	Finished bool
	// Attempted counts the writes that a failed job had taken on. A smaller job may succeed.
	Attempted int
	// Busy is how long the job took, without its waits for the source.
	Busy time.Duration
}

// Counts say what became of some records. Duplicates, Ignored and Rejected are among the Writes,
// and a write counts once however many tables it reaches. It is ignored if it has an effect on none.
// A record counts with its last write. The history stores Counts as JSON.
type Counts struct {
	Records    int64           `json:"records"`
	Writes     int64           `json:"writes"`
	Duplicates int64           `json:"duplicates"`
	Ignored    int64           `json:"ignored"`
	Rejected   int64           `json:"rejected"`
	Rows       table.RowCounts `json:"rows"`
}

// Merged returns the number of writes that took effect.
func (c *Counts) Merged() int64 { return c.Writes - c.Duplicates - c.Ignored - c.Rejected }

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

// Applied describes a record that a job has applied. It leaves out the record's text, since
// a job keeps one for each partition and a record may be large.
type Applied struct {
	database.Mark
	// Partial is set if the job ended inside the record.
	Partial database.Partial
	// Producers are the partition's, as of this record.
	Producers []database.Producer
	// Sequence is that of the queue.Record. Untimed is set unless that has a trusted time.
	Sequence uint64
	Untimed  bool
}

// A ForeignKeyError names a record that breaks a foreign key, and may be waiting for another table's writes.
type ForeignKeyError struct {
	Partition int
	Offset    int64
	Time      time.Time
	// Deletes is set if the write waits for children to go, and not for a parent to come.
	Deletes bool
	// Target is the Shape.QuotedName of the table that refused the write.
	Target string
}

func (e *ForeignKeyError) Error() string {
	return fmt.Sprintf("the record at offset %d of partition %d breaks a foreign key", e.Offset, e.Partition)
}
