package update

import (
	"context"
	"errors"
	"slices"
	"time"

	"mergeq/database"
	"mergeq/internal/ctxtime"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/table"
)

// ErrMustQueue means that a direct write cannot be applied now without passing a pause or earlier writes.
var ErrMustQueue = errors.New("earlier writes are queued and cannot be applied now")

// Direct applies a request's records at once, after everything that is queued. It sets their offsets and times.
func (u *Updater) Direct(ctx context.Context, stream *catalog.Stream, records []queue.Record) (apply.Result, error) {
	started := time.Now()
	log := u.describeUnlessDown(ctx, stream)
	result, err := u.applyDirect(ctx, stream, log, records)
	if errors.Is(err, ErrMustQueue) && log != nil {
		// If the backlog cannot be applied, the request joins it.
		if _, updateErr := u.Update(ctx, stream.Name, Options{}); updateErr == nil {
			result, err = u.applyDirect(ctx, stream, log, records)
		}
	}
	if errors.Is(err, ErrMustQueue) || errors.Is(err, errWaitsForWindow) || errors.Is(err, errNoTable) {
		return apply.Result{}, ErrMustQueue
	}
	u.observe(Report{Table: stream.Name, Counts: result.Counts, DurationMS: millisecondsSince(started)}, err)
	return result, err
}

// applyDirect applies the records unless they would pass others. log is nil if the queue is down.
func (u *Updater) applyDirect(
	ctx context.Context, stream *catalog.Stream, log *checkpoint.Log, records []queue.Record,
) (apply.Result, error) {
	var result apply.Result
	err := u.ApplyUnqueued(ctx, stream.Name, func(ctx context.Context, tx *database.Tx, job apply.Job) (err error) {
		if mustQueue(stream, &tx.Checkpoint, log) {
			return ErrMustQueue
		}
		// The time names the request in its rejects, so it is as fine as the database keeps it.
		at := time.Now().UTC().Truncate(time.Microsecond)
		for i := range records {
			records[i].Offset = apply.DirectOffset
			records[i].Time = at
		}
		tx.Checkpoint.Newest = at
		if tx.Checkpoint.Shared {
			tx.Checkpoint.LastDirect = at
		}
		tx.Checkpoint.LastSuccess = checkpoint.Now()
		job.Source = apply.Records(records)
		result, err = apply.Run(ctx, apply.InTx(tx), job)
		return err
	})
	if err != nil {
		return apply.Result{}, err
	}
	return result, nil
}

// mustQueue reports whether a direct write would pass a pause, a fill or earlier writes.
func mustQueue(stream *catalog.Stream, cp *database.Checkpoint, log *checkpoint.Log) bool {
	paused := func(p database.PartitionCheckpoint) bool { return p.Paused }
	if slices.ContainsFunc(cp.Partitions, paused) || cp.Filling() {
		return true
	}
	if log != nil {
		return log.Depth(cp) > 0
	}
	// The queue cannot be asked, so only what NoteQueued has stored is known.
	hasQueued := func(p database.PartitionCheckpoint) bool { return p.Offset < p.QueuedTo }
	return slices.ContainsFunc(stream.Router.Tables, (*table.Table).OrderMatters) && slices.ContainsFunc(cp.Partitions, hasQueued)
}

// NoteQueued notes in the checkpoint the records that a stream in direct mode had to queue,
// so that no later write overtakes them while the queue cannot be asked.
func (u *Updater) NoteQueued(ctx context.Context, name string, records []queue.Record) error {
	return u.locker.Transact(ctx, name, func(_ context.Context, tx *database.Tx) error {
		for _, r := range records {
			tx.Checkpoint.Cover(r.Partition + 1)
			at := &tx.Checkpoint.Partitions[r.Partition]
			at.QueuedTo = max(at.QueuedTo, r.Offset+1)
		}
		return nil
	})
}

// describeUnlessDown returns the log, or nil if the queue is down. A queue that is only slow gets
// all its usual time to answer. Once it has failed, no write waits for it until it is back.
func (u *Updater) describeUnlessDown(ctx context.Context, stream *catalog.Stream) *checkpoint.Log {
	down := &u.state(stream.Name).queueDown
	if down.Load() {
		return nil
	}
	log, err := checkpoint.Describe(context.WithoutCancel(ctx), u.queue, stream.Topic)
	if err == nil {
		return &log
	}
	if down.CompareAndSwap(false, true) {
		u.background(func(ctx context.Context) {
			u.awaitQueue(ctx, stream)
			down.Store(false)
		})
	}
	return nil
}

// awaitQueue returns when a stream's log can be described again, or the stream is withdrawn.
func (u *Updater) awaitQueue(ctx context.Context, stream *catalog.Stream) {
	const interval = 250 * time.Millisecond
	for u.catalog.Cached(stream.Name) != nil {
		if _, err := checkpoint.Describe(ctx, u.queue, stream.Topic); err == nil {
			return
		}
		if ctxtime.Sleep(ctx, interval) != nil {
			return
		}
	}
}
