package updater

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/position"
	"mergeq/target"
)

// describe returns a table's log. A declared table's missing topic is made again, and then shows as a gap.
func (u *Updater) describe(ctx context.Context, t *catalog.Table) (position.Log, error) {
	log, err := position.Describe(ctx, u.Queue, t.Topic)
	if errors.Is(err, queue.ErrNoTopic) && !t.Withdrawn {
		if err = u.Queue.Ensure(ctx, t.Topic, t.Partitions); err == nil {
			return position.Describe(ctx, u.Queue, t.Topic)
		}
	}
	return log, err
}

// describeChecked returns a table's log, if its watermarks agree with the locked checkpoint.
func (u *Updater) describeChecked(ctx context.Context, t *catalog.Table, checkpoint *target.Checkpoint) (position.Log, error) {
	log, err := u.describe(ctx, t)
	if err == nil {
		err = log.Check(checkpoint)
	}
	return log, err
}

// An earlyLog is a description of the log that was asked for before a transaction began.
type earlyLog struct {
	// log is set when done is closed. It holds its error.
	log  position.Log
	done chan struct{}
}

// errLogLate ends a transaction that would otherwise hold its slot, and on SQLite the whole
// file, for as long as the queue is silent.
var errLogLate = errors.New("the queue has not described the log yet")

// describeAhead asks for the log while the run waits for its first transaction.
func (r *run) describeAhead(ctx context.Context) {
	ahead := &earlyLog{done: make(chan struct{})}
	r.ahead = ahead
	go func() {
		defer close(ahead.done)
		ahead.log, _ = position.Describe(ctx, r.Queue, r.Catalog.Topic(r.name))
	}()
}

// firstLog describes the log again if the one asked for ahead disagrees with the checkpoint,
// which another server may have moved past it.
func (r *run) firstLog(ctx context.Context, t *catalog.Table, checkpoint *target.Checkpoint) (position.Log, error) {
	if ahead := r.ahead; ahead != nil {
		select {
		case <-ahead.done:
		case <-time.After(target.LockWait):
			return position.Log{}, errLogLate
		}
		r.ahead = nil
		switch log := ahead.log; {
		case log.Err == nil && log.Check(checkpoint) == nil:
			return log, nil
		case log.Err != nil && !errors.Is(log.Err, queue.ErrNoTopic):
			return log, fmt.Errorf("queue: %w", log.Err)
		}
	}
	return r.describeChecked(ctx, t, checkpoint)
}

// begin fixes where the run ends in each partition.
func (r *run) begin(ctx context.Context, t *catalog.Table, checkpoint *target.Checkpoint) (err error) {
	if r.log, err = r.firstLog(ctx, t, checkpoint); err != nil {
		return err
	}
	chosen, err := position.Select(r.options.Partitions, len(r.log.Partitions))
	if err != nil {
		return err
	}
	ends, err := r.log.ResolveAll(ctx, *cmp.Or(r.options.To, &position.Latest), chosen, checkpoint.Offset)
	if err != nil {
		return err
	}
	lengths := make([]int64, len(r.log.Partitions))
	for i, p := range chosen {
		at := checkpoint.Partitions[p]
		if !at.Paused {
			lengths[p] = max(min(ends[i], r.log.Partitions[p].Stable)-at.Offset, 0)
		}
		if r.options.inWindowsOnly && lengths[p] > 0 && !t.InWindow(p, time.Now()) {
			lengths[p], r.report.deferred = 0, true
		}
	}
	if r.options.MaxRecords > 0 {
		share(lengths, r.options.MaxRecords, int(checkpoint.Events))
	}
	for p := range lengths {
		lengths[p] += checkpoint.Partitions[p].Offset
	}
	r.ends, r.seeks = lengths, checkpoint.Seeks
	return nil
}

// recheck learns how far the log has been trimmed, and keeps the run's ends.
func (r *run) recheck(ctx context.Context, t *catalog.Table, checkpoint *target.Checkpoint) error {
	log, err := r.describeChecked(ctx, t, checkpoint)
	if err != nil {
		return err
	}
	for p := range r.ends {
		r.log.Partitions[p].Low, r.ends[p] = log.Partitions[p].Low, min(r.ends[p], log.Partitions[p].Stable)
	}
	r.stale = false
	return nil
}

// share cuts lengths to a total, as evenly as they allow. The remainder goes round with
// turn, so that no partition starves under a small cap.
func share(lengths []int64, total int64, turn int) {
	wanted := slices.Clone(lengths)
	clear(lengths)
	for total > 0 {
		var hungry []int
		for i := range wanted {
			if p := (i + turn) % len(wanted); lengths[p] < wanted[p] {
				hungry = append(hungry, p)
			}
		}
		if len(hungry) == 0 {
			return
		}
		portion := max(total/int64(len(hungry)), 1)
		for _, p := range hungry {
			given := min(portion, wanted[p]-lengths[p], total)
			lengths[p], total = lengths[p]+given, total-given
		}
	}
}
