package update

import (
	"context"
	"errors"
	"time"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/table"
)

// A SkippedGap is a gap that on_gap passed over. The history stores it as JSON.
type SkippedGap struct {
	Cause checkpoint.Cause `json:"cause"`
	// Partitions holds the offsets before and after.
	Partitions []queue.Span `json:"partitions"`
}

type gapEvent struct {
	checkpoint.Event
	SkippedGap
}

// skipGap follows the stream's on_gap in a transaction of its own. It returns nil if the run can start again.
func (r *run) skipGap(ctx context.Context, seen *checkpoint.Gap) error {
	var skipped *SkippedGap
	err := r.u.locker.TransactOn(ctx, r.name, func(ctx context.Context, tx *database.Tx, stream *catalog.Stream) error {
		skipped = nil
		if stream.OnGap == table.GapFail {
			return seen.Fault()
		}
		log, err := checkpoint.DescribeVerified(ctx, r.u.queue, stream, &tx.Checkpoint)
		if err == nil {
			return checkpoint.ErrRollBack // Another server has dealt with it.
		}
		gap, ok := errors.AsType[*checkpoint.Gap](err)
		if !ok {
			return err
		}
		spans, err := passGap(ctx, gap, stream.OnGap, &log, &tx.Checkpoint)
		if err != nil {
			return err
		}
		skipped = &SkippedGap{Cause: gap.Cause, Partitions: spans}
		return tx.AddEvent(gapEvent{checkpoint.NewEvent("gap"), *skipped})
	})
	r.plan = nil
	if err != nil || skipped == nil {
		return err
	}
	r.u.log.Warn("gap skipped", "table", r.name, "cause", skipped.Cause, "partitions", skipped.Partitions)
	r.report.Gaps = append(r.report.Gaps, *skipped)
	return nil
}

// passGap moves the checkpoint past a gap, and returns the moves. If only a fill has lost records, only that moves.
func passGap(
	ctx context.Context, gap *checkpoint.Gap, policy table.GapPolicy, log *checkpoint.Log, cp *database.Checkpoint,
) ([]queue.Span, error) {
	at := &cp.Partitions[gap.Partition]
	onlyFillIsBehind := gap.Cause == checkpoint.Expired && at.Offset >= gap.Low
	if onlyFillIsBehind {
		checkpoint.ForgetBefore(at, gap.Low)
		return []queue.Span{{Partition: gap.Partition, From: gap.Offset, To: gap.Low}}, nil
	}
	spans, err := spansOver(ctx, gap, policy, log, cp)
	if err != nil {
		return nil, err
	}
	return spans, checkpoint.Move(ctx, log, cp, spans)
}

// spansOver returns the moves that pass a gap: one for its partition, or one for each if the topic was replaced.
func spansOver(
	ctx context.Context, gap *checkpoint.Gap, policy table.GapPolicy, log *checkpoint.Log, cp *database.Checkpoint,
) ([]queue.Span, error) {
	to := resumeAt(gap, policy, cp.Partitions[gap.Partition].Last)
	var spans []queue.Span
	for p := range log.Partitions {
		if p != gap.Partition && gap.Cause != checkpoint.Replaced {
			continue
		}
		offset, err := log.Resolve(ctx, to, p, cp.Offset(p))
		if err != nil {
			return nil, err
		}
		spans = append(spans, queue.Span{Partition: p, From: cp.Offset(p), To: offset})
	}
	return spans, nil
}

// resumeAt returns where to go on after a gap. lastApplied may be nil.
func resumeAt(gap *checkpoint.Gap, policy table.GapPolicy, lastApplied *database.Mark) checkpoint.Position {
	wasCut := gap.Cause == checkpoint.Truncated || gap.Cause == checkpoint.Rewritten
	switch {
	case policy == table.GapLatest:
		return checkpoint.Latest
	case wasCut && lastApplied != nil:
		// What survived the cut was applied already, and is older than what came after it.
		return checkpoint.At(lastApplied.Time.Add(time.Millisecond))
	default:
		return checkpoint.Earliest
	}
}
