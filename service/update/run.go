package update

import (
	"context"
	"errors"
	"time"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/mempool"
)

// A run is one update of one stream: consecutive batches, up to ends that the first of them fixes.
// It belongs to one goroutine.
type run struct {
	u       *Updater
	name    string
	options Options
	started time.Time
	report  Report

	// prefetched is a description of the log for the first batch to use, or nil.
	prefetched *prefetchedLog
	// plan is nil until the first batch, and again after a gap has been skipped.
	plan *plan
	// logChanges counts the gaps and trims that drain has had to recover from.
	logChanges int
	// partitions is how many the log had when it was last described.
	partitions int

	sizer  batchSizer
	retry  *checkpoint.Retry
	memory mempool.Reservation

	// stops holds, by partition, the offset of a record that cannot be applied yet.
	stops map[int]int64
	// blocked is the earliest of those records that may be waiting for another table, or nil.
	blocked *apply.ForeignKeyError
	// rejectOrphansUntil is the latest append time at which a write that breaks a foreign key is rejected.
	rejectOrphansUntil time.Time
	// related is set once a foreign key has blocked a write.
	related *relatedTables
}

func (u *Updater) newRun(name string, options Options) *run {
	r := &run{
		u: u, name: name, options: options, started: time.Now(),
		report: Report{Table: name, DryRun: options.DryRun}, memory: u.memory.Reserve(),
	}
	if options.DryRun {
		// A dry run involves no other table, and leaves no trace in this one's state.
		r.rejectOrphansUntil = apply.RejectAllOrphans
		r.retry = new(checkpoint.Retry)
		return r
	}
	r.retry = u.publisher.NewRetry(name)
	if limits := u.state(name).batchLimits.Load(); limits != nil {
		r.sizer.batchLimits = *limits
	}
	return r
}

// finish completes the run's report, given the error that it ended with.
func (r *run) finish(err error) (Report, error) {
	if !r.options.DryRun {
		r.u.state(r.name).batchLimits.Store(new(r.sizer.batchLimits))
		if r.report.Records > 0 {
			r.u.state(r.name).recordWrites.Store(r.report.Writes / r.report.Records)
		}
	}
	r.report.DurationMS = millisecondsSince(r.started)
	if err != nil {
		r.report.Complete = false
	}
	return r.report, err
}

// drainUnblocked is drain, but for the records that cannot be applied yet. It stops a partition at
// such a record, and goes on with the others. If one may be waiting for another table, it sets r.blocked.
// One whose definition is unknown is an error, once all the records before it are applied.
func (r *run) drainUnblocked(ctx context.Context) error {
	r.stops = map[int]int64{}
	r.blocked = nil
	var unreadableErr error
	for {
		err := r.drain(ctx)
		if err == nil {
			return unreadableErr
		}
		if unreadable, ok := errors.AsType[*catalog.Unreadable](err); ok {
			r.stops[unreadable.Partition] = unreadable.Offset
			unreadableErr = err
			continue
		}
		blocked, ok := errors.AsType[*apply.ForeignKeyError](err)
		if !ok {
			return err
		}
		if err := r.noteBlocked(ctx, blocked); err != nil {
			return err
		}
	}
}

// drain applies batches until the run has reached its ends or its stops.
func (r *run) drain(ctx context.Context) error {
	r.logChanges = 0
	for {
		b, err := r.applyBatch(ctx)
		if err != nil {
			if err := r.recover(ctx, err); err != nil {
				return err
			}
			continue
		}
		r.noteBatch(b)
		if b.last || r.options.DryRun {
			return nil
		}
	}
}

// A batch is what one transaction of a run did.
type batch struct {
	counts apply.Counts
	// isFill is set if the batch filled a table with records that the stream had passed.
	isFill bool
	// spans holds each partition's offsets before and after.
	spans      []queue.Span
	checkpoint *database.Checkpoint
	// last is set if the run has reached its ends, and complete if those are the ends of the log.
	last, complete bool
	// busy leaves out the waits for the queue, which a smaller batch would not shorten.
	busy time.Duration
}

// applyBatch is one transaction of the run. After an error it holds nothing, and has changed
// nothing unless the error is database.ErrCommitUnknown.
func (r *run) applyBatch(ctx context.Context) (batch, error) {
	defer r.memory.Release()

	// 1. Lock the checkpoint. Until the commit, no other server can apply, seek or trim this stream.
	ctx, tx, err := r.u.locker.Begin(ctx, r.name, r.retry)
	if err != nil {
		return batch{}, err
	}
	defer tx.Release()
	started := time.Now()
	cp := &tx.Checkpoint

	// 2. Read the definition and the tables' schemas as they are now.
	stream, err := r.u.catalog.Current(ctx, tx.Tx)
	if err != nil {
		return batch{}, err
	}

	// 3. Find what is left to apply. A seek since the first batch ends the run, and a stream with no table keeps its writes.
	if len(stream.Tables) == 0 || (r.plan != nil && r.plan.seeks != cp.Seeks) {
		return batch{checkpoint: cp, last: true}, nil
	}
	if err := r.preparePlan(ctx, stream, cp); err != nil {
		return batch{}, err
	}
	spans := r.plan.remaining(cp, r.stops)
	if due := r.nextFill(stream, cp); due != nil {
		return r.fillBatch(ctx, tx, stream, due) // A new table gets the older writes first.
	}

	// 4. Read those records, merge their writes and store the rows, for as long as the budget lasts.
	result, err := apply.Run(ctx, apply.InTx(tx.Tx), r.job(stream, cp, spans))
	if err != nil {
		r.sizer.failed(err, result.Attempted)
		return batch{}, err
	}
	r.memory.Release() // The rows are stored, so other updates need not wait for the commit.
	return r.commitBatch(ctx, tx, spans, &result, started)
}

// commitBatch is the last two steps of a serial batch, and of a group's. The spans are those that were planned,
// and the result says how much of them was applied.
func (r *run) commitBatch(ctx context.Context, tx *checkpoint.Tx, spans []queue.Span, result *apply.Result, started time.Time) (batch, error) {
	// 5. Move the checkpoint past what was applied.
	cp := &tx.Checkpoint
	applied := advance(cp, spans, result)
	b := batch{
		counts: result.Counts, spans: applied, checkpoint: cp,
		last: result.Finished, complete: r.plan.reachesHighWatermarks(applied) && !cp.Filling(), busy: result.Busy,
	}
	if r.options.DryRun {
		return b, nil
	}

	// 6. Commit the rows, the checkpoint and an entry in the history together. Commit then publishes the offsets.
	if b.counts.Writes > 0 {
		event := batchEvent{
			Event: checkpoint.NewEvent("update"), Counts: b.counts, Partitions: b.spans, DurationMS: millisecondsSince(started),
		}
		if err := tx.AddEvent(event); err != nil {
			return batch{}, err
		}
	}
	if err := tx.Commit(ctx); err != nil {
		return batch{}, err
	}
	return b, nil
}

// A batchEvent is a batch as the history keeps it.
type batchEvent struct {
	checkpoint.Event
	apply.Counts
	Partitions []queue.Span `json:"partitions"`
	DurationMS float64      `json:"duration_ms"`
}

// job returns the job that applies some spans, of which there is one for each partition.
func (r *run) job(stream *catalog.Stream, cp *database.Checkpoint, spans []queue.Span) apply.Job {
	backlog := checkpoint.Backlog{Log: &r.plan.log, Checkpoint: cp}
	for _, span := range spans {
		backlog.Ends = append(backlog.Ends, span.To)
	}
	budget := r.u.budget
	budget.Writes = r.sizer.limit()
	budget.StoreWhenFull = r.options.DryRun // A dry run has only one transaction.
	return apply.Job{
		Router: stream.Router, RouterFor: r.u.catalog.Revisions(stream, cp).RouterFor,
		Source: backlog.Read, From: cp.Partitions, Receives: apply.ReceiversAt(cp),
		Budget: budget, Memory: &r.memory, DedupCache: r.u.dedupCache, RejectOrphansUntil: r.rejectOrphansUntil,
	}
}

// recover deals with the error of a batch. It returns nil if the run can try another.
// The errors that are about one record pass through it, for drainUnblocked.
func (r *run) recover(ctx context.Context, err error) error {
	if noMemory, ok := errors.AsType[*apply.NoMemoryError](err); ok {
		return noMemory.Await(ctx, &r.memory)
	}
	gap, isGap := errors.AsType[*checkpoint.Gap](err)
	switch {
	case errors.Is(err, apply.ErrTooLong):
		return nil // The next batch is smaller, and one of a single write has no time limit.
	case errors.Is(err, errLogLate):
		r.prefetched.wait()
		return nil
	case isGap && !r.options.DryRun && r.allowLogChange():
		return r.skipGap(ctx, gap)
	case errors.Is(err, checkpoint.ErrLogMoved) && r.allowLogChange():
		r.markPlanStale()
		return nil
	default:
		return r.retry.After(ctx, err)
	}
}

// allowLogChange counts a change of the log, and reports false once there have been too many.
// Each partition may have a gap of its own, but a log that never stops changing must end the run.
func (r *run) allowLogChange() bool {
	r.logChanges++
	return r.logChanges <= r.partitions+spareLogChanges
}

// spareLogChanges is how many changes of the log a run recovers from, besides one for each partition.
const spareLogChanges = 6

func (r *run) wasQuick(b batch) bool { return b.busy < r.u.budget.Time/4 }

// noteBatch learns from a batch that succeeded how large the next may be, and adds it to the report.
func (r *run) noteBatch(b batch) {
	pastObstacle := r.sizer.committed(int(b.counts.Writes), r.wasQuick(b))
	if pastObstacle || b.last {
		r.retry.Unblocked()
	}

	r.report.Add(b.counts)
	if b.isFill {
		r.report.filled.Add(b.counts)
	}
	r.report.Complete = b.complete
	r.report.Checkpoint = b.checkpoint
	for p, span := range b.spans {
		if p == len(r.report.Partitions) {
			r.report.Partitions = append(r.report.Partitions, span)
		}
		r.report.Partitions[p].To = span.To
	}
}
