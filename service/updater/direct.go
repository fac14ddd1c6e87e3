package updater

import (
	"context"
	"errors"
	"slices"
	"time"

	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/position"
	"mergeq/target"
)

// ErrMustQueue means that a direct write cannot be applied now without passing a pause or earlier writes.
var ErrMustQueue = errors.New("earlier writes are queued and cannot be applied now")

// Direct applies a request's records at once, after everything that is queued. It sets their offsets and times.
func (u *Updater) Direct(ctx context.Context, t *catalog.Table, records []queue.Record) (apply.Result, error) {
	started := time.Now()
	log := u.probe(ctx, t)
	var result apply.Result
	work := func(ctx context.Context, tx *target.Tx, job apply.Job) (err error) {
		if mustQueue(t, &tx.Checkpoint, log) {
			return ErrMustQueue
		}
		// The time names the request in its rejects, so it is as fine as the database keeps it.
		at := time.Now().UTC().Truncate(time.Microsecond)
		tx.Checkpoint.Newest, tx.Checkpoint.LastSuccess = at, now()
		for i := range records {
			records[i].Offset, records[i].Time = apply.DirectOffset, at
		}
		job.Source = apply.Records(records)
		result, err = apply.Run(ctx, tx, job)
		return err
	}
	err := u.applyWhole(ctx, t.Name, work)
	if errors.Is(err, ErrMustQueue) && log != nil {
		if _, updateErr := u.Update(ctx, t.Name, Options{}); updateErr == nil {
			err = u.applyWhole(ctx, t.Name, work)
		}
	}
	if errors.Is(err, ErrMustQueue) || errors.Is(err, errWaitsForWindow) {
		return apply.Result{}, ErrMustQueue
	}
	if err != nil {
		result = apply.Result{}
	}
	u.observe(Report{Table: t.Name, Counts: result.Counts, DurationMS: milliseconds(started)}, err)
	return result, err
}

// mustQueue reports whether a direct write would pass a pause or earlier writes. log is nil if the queue is down.
func mustQueue(t *catalog.Table, checkpoint *target.Checkpoint, log *position.Log) bool {
	if slices.ContainsFunc(checkpoint.Partitions, func(p target.Position) bool { return p.Paused }) {
		return true
	}
	if log != nil {
		return log.Depth(checkpoint) > 0
	}
	return t.OrderMatters() && slices.ContainsFunc(checkpoint.Partitions, func(p target.Position) bool { return p.Offset < p.QueuedTo })
}

// NoteQueued notes in the checkpoint the records that a table in direct mode had to queue,
// so that no later write overtakes them while the queue cannot be asked.
func (u *Updater) NoteQueued(ctx context.Context, name string, records []queue.Record) error {
	return u.Transact(ctx, name, func(_ context.Context, tx *target.Tx) error {
		for _, r := range records {
			tx.Checkpoint.Cover(r.Partition + 1)
			at := &tx.Checkpoint.Partitions[r.Partition]
			at.QueuedTo = max(at.QueuedTo, r.Offset+1)
		}
		return nil
	})
}

// probe describes the log, or returns nil if the queue is down. A queue that is only slow gets
// all its usual time to answer. Once it has failed, no write waits for it until it is back.
func (u *Updater) probe(ctx context.Context, t *catalog.Table) *position.Log {
	down := &u.lane(t.Name).queueDown
	if down.Load() {
		return nil
	}
	log, err := position.Describe(context.WithoutCancel(ctx), u.Queue, t.Topic)
	if err == nil {
		return &log
	}
	if down.CompareAndSwap(false, true) {
		u.background(func(ctx context.Context) {
			u.awaitQueue(ctx, t)
			down.Store(false)
		})
	}
	return nil
}

// awaitQueue returns when a table's log can be described again, or the table is withdrawn.
func (u *Updater) awaitQueue(ctx context.Context, t *catalog.Table) {
	const interval = 250 * time.Millisecond
	for u.Catalog.Cached(t.Name) != nil && u.Queue.Describe(ctx, t.Topic)[0].Err != nil {
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
	}
}
