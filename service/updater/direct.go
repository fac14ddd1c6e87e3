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

// A direct write waits probeTimeout for a queue, and then none does for probePause.
const (
	probeTimeout = time.Second
	probePause   = 2 * time.Second
)

// ErrMustQueue means that a direct write cannot be applied now without passing a pause or earlier writes.
var ErrMustQueue = errors.New("earlier writes are queued and cannot be applied now")

// Direct applies a request's records at once, after everything that is queued.
func (u *Updater) Direct(ctx context.Context, t *catalog.Table, records []queue.Record) (apply.Result, error) {
	started := time.Now()
	log, reached := u.probe(ctx, t)
	var result apply.Result
	work := func(ctx context.Context, tx *target.Tx, orphans time.Time) (err error) {
		if mustQueue(&tx.Checkpoint, &log, reached) {
			return ErrMustQueue
		}
		tx.Checkpoint.Newest, tx.Checkpoint.LastSuccess = now(), now()
		for i := range records {
			records[i].Offset, records[i].Time = -1, tx.Checkpoint.Newest
		}
		if result, err = u.applyWhole(ctx, tx, records, orphans); err != nil {
			return err
		}
		return keepRejects(ctx, tx, result.Rejects)
	}
	err := u.withParents(ctx, t.Name, work)
	if errors.Is(err, ErrMustQueue) && reached {
		if _, err = u.Update(ctx, t.Name, Options{}); err == nil {
			err = u.withParents(ctx, t.Name, work)
		} else {
			err = ErrMustQueue
		}
	}
	if !errors.Is(err, ErrMustQueue) {
		if err != nil {
			result = apply.Result{}
		}
		u.observe(Report{Table: t.Name, Counts: result.Counts, DurationMS: milliseconds(started)}, err)
	}
	return result, err
}

func mustQueue(checkpoint *target.Checkpoint, log *position.Log, reached bool) bool {
	if slices.ContainsFunc(checkpoint.Partitions, func(p target.Position) bool { return p.Paused }) {
		return true
	}
	return reached && Backlog(checkpoint, log) > 0
}

// Backlog counts the records of a log that a checkpoint has not passed.
func Backlog(checkpoint *target.Checkpoint, log *position.Log) (records int64) {
	for p, marks := range log.Partitions {
		from := marks.Low
		if p < len(checkpoint.Partitions) && checkpoint.LogID == log.ID {
			from = checkpoint.Partitions[p].Offset
		}
		records += max(marks.High-from, 0)
	}
	return records
}

// probe describes the log, unless the queue has just failed to answer.
func (u *Updater) probe(ctx context.Context, t *catalog.Table) (log position.Log, reached bool) {
	l := u.lane(t.Name)
	u.mu.Lock()
	down := time.Now().Before(l.queueDownUntil)
	if !down && !l.queueDownUntil.IsZero() {
		l.queueDownUntil = time.Now().Add(probeTimeout + probePause) // This write finds out for the others.
	}
	u.mu.Unlock()
	if down {
		return log, false
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	log, err := position.Describe(ctx, u.Queue, t.Topic)
	u.mu.Lock()
	defer u.mu.Unlock()
	if l.queueDownUntil = (time.Time{}); err != nil {
		l.queueDownUntil = time.Now().Add(probePause)
	}
	return log, err == nil
}

// applyWhole applies records that cannot be split among transactions.
func (u *Updater) applyWhole(ctx context.Context, tx *target.Tx, records []queue.Record, orphans time.Time) (apply.Result, error) {
	t, err := u.Catalog.Current(ctx, tx)
	if err != nil {
		return apply.Result{}, err
	}
	budget := apply.Budget{Bytes: u.Budget.Bytes, Spill: true}
	return apply.Run(ctx, tx, apply.Job{Table: t.Table, Source: apply.Records(records), Budget: budget, Orphans: orphans})
}

// withParents runs a transaction. If a foreign key blocks it, it updates the related tables once and runs it again.
func (u *Updater) withParents(ctx context.Context, name string, work func(ctx context.Context, tx *target.Tx, orphans time.Time) error) error {
	try := func(orphans time.Time) error {
		return u.transactOn(ctx, name, func(ctx context.Context, tx *target.Tx, _ *catalog.Table) error { return work(ctx, tx, orphans) })
	}
	err := try(time.Time{})
	if _, blocked := errors.AsType[*apply.Blocked](err); !blocked {
		return err
	}
	related, err := u.related(ctx, name)
	if err != nil {
		return err
	}
	// If one cannot be updated, the write becomes a reject that can be retried.
	u.UpdateAll(ctx, related, Options{})
	return try(apply.Forever)
}
