package updater

import (
	"cmp"
	"context"
	"errors"
	"time"

	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/position"
	"mergeq/table"
	"mergeq/target"
)

// A Skip is a gap that on_gap passed over.
type Skip struct {
	Cause position.Cause `json:"cause"`
	// Partitions holds the offsets before and after.
	Partitions []queue.Span `json:"partitions"`
}

// verify returns a table's log, if the locked checkpoint is true of it in every way.
func (u *Updater) verify(ctx context.Context, t *catalog.Table, checkpoint *target.Checkpoint) (position.Log, error) {
	log, err := u.describeChecked(ctx, t, checkpoint)
	if err == nil {
		err = position.Backlog{Log: &log, Checkpoint: checkpoint}.Read(ctx, nil)
	}
	return log, err
}

// verifyAll is verify for paused partitions too, which an update leaves alone.
func (u *Updater) verifyAll(ctx context.Context, t *catalog.Table, checkpoint *target.Checkpoint) (position.Log, error) {
	resumed := position.Resumed(*checkpoint)
	log, err := u.verify(ctx, t, &resumed)
	checkpoint.Cover(len(log.Partitions))
	return log, err
}

// skip follows the table's on_gap, and returns nil if the run can start again.
func (r *run) skip(ctx context.Context, seen *position.Gap) error {
	var skip Skip
	err := r.transactOn(ctx, r.name, func(ctx context.Context, tx *target.Tx, t *catalog.Table) error {
		if t.OnGap == table.GapFail {
			return seen.Fault()
		}
		// Another server may have dealt with it.
		log, err := r.verify(ctx, t, &tx.Checkpoint)
		gap, ok := errors.AsType[*position.Gap](err)
		if !ok {
			return cmp.Or(err, ErrRollBack)
		}
		if skip, err = passOver(ctx, &log, &tx.Checkpoint, gap, t.OnGap); err != nil {
			return err
		}
		return tx.AddEvent(ctx, struct {
			event
			Skip
		}{newEvent("gap"), skip})
	})
	if err == nil && skip.Cause != "" {
		r.Log.Warn("gap skipped", "table", r.name, "cause", skip.Cause, "partitions", skip.Partitions)
		r.report.Gaps = append(r.report.Gaps, skip)
	}
	r.ends = nil
	return err
}

func passOver(ctx context.Context, log *position.Log, checkpoint *target.Checkpoint, gap *position.Gap, policy table.GapPolicy) (Skip, error) {
	skip, to := Skip{Cause: gap.Cause}, position.Earliest
	if last := checkpoint.Partitions[gap.Partition].Last; policy == table.GapLatest {
		to = position.Latest
	} else if last != nil && (gap.Cause == position.Truncated || gap.Cause == position.Rewritten) {
		// What survived the cut was applied already, and is older than what came after it.
		to = position.At(last.Time.Add(time.Millisecond))
	}
	for p := range log.Partitions {
		if p != gap.Partition && gap.Cause != position.Replaced {
			continue
		}
		offset, err := log.Resolve(ctx, to, p, 0)
		if err != nil {
			return skip, err
		}
		skip.Partitions = append(skip.Partitions, queue.Span{Partition: p, From: checkpoint.Partitions[p].Offset, To: offset})
	}
	return skip, jump(ctx, log, checkpoint, skip.Partitions)
}
