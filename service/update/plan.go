package update

import (
	"context"
	"slices"
	"time"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
)

// A plan is where a run ends. It is fixed once, so that writes that keep coming cannot prolong the run.
type plan struct {
	log checkpoint.Log
	// ends holds an offset for each partition, exclusive.
	ends []int64
	// seeks is Checkpoint.Seeks as the first batch found it.
	seeks int64
	// stale is set if the log has been trimmed or cut since it was described.
	stale bool
}

// preparePlan makes the run's plan, or checks one that is stale against the log again.
func (r *run) preparePlan(ctx context.Context, stream *catalog.Stream, cp *database.Checkpoint) error {
	switch {
	case r.plan == nil:
		return r.makePlan(ctx, stream, cp)
	case r.plan.stale:
		log, err := checkpoint.DescribeChecked(ctx, r.u.queue, stream, cp)
		if err != nil {
			return err
		}
		r.plan.refresh(&log)
	}
	return nil
}

func (r *run) makePlan(ctx context.Context, stream *catalog.Stream, cp *database.Checkpoint) error {
	log, err := r.describeLog(ctx, stream, cp)
	r.partitions = len(log.Partitions)
	if err != nil {
		return err
	}
	chosen, err := checkpoint.SelectPartitions(r.options.Partitions, len(log.Partitions))
	if err != nil {
		return err
	}
	to := checkpoint.Latest
	if r.options.To != nil {
		to = *r.options.To
	}
	bounds, err := log.ResolveAll(ctx, to, chosen, cp.Offset)
	if err != nil {
		return err
	}

	// lengths is how many records to take from each partition, counting from the start of any fill.
	lengths := make([]int64, len(log.Partitions))
	for i, p := range chosen {
		waiting := min(bounds[i], log.Partitions[p].Stable) - cp.Partitions[p].Needed()
		switch {
		case cp.Partitions[p].Paused || waiting <= 0:
			continue
		case r.options.keepOwnWindows && !stream.InWindow(p, time.Now()):
			r.report.waitsForWindow = true
		default:
			lengths[p] = waiting
		}
	}
	if r.options.MaxRecords > 0 {
		// The count of events changes with each batch, so a different partition gets the remainder each time.
		lengths = divideFairly(r.options.MaxRecords, lengths, int(cp.Events))
	}

	r.plan = &plan{log: log, seeks: cp.Seeks}
	for p, length := range lengths {
		r.plan.ends = append(r.plan.ends, cp.Partitions[p].Needed()+length)
	}
	return nil
}

// divideFairly shares a total among partitions, as evenly as what each wants allows. The remainder
// goes first to the partition that turn names, so that none starves under a small total.
func divideFairly(total int64, wanted []int64, turn int) []int64 {
	given := make([]int64, len(wanted))
	for total > 0 {
		var wantMore []int
		for i := range wanted {
			p := (i + turn) % len(wanted)
			if given[p] < wanted[p] {
				wantMore = append(wantMore, p)
			}
		}
		if len(wantMore) == 0 {
			break
		}
		portion := max(total/int64(len(wantMore)), 1)
		for _, p := range wantMore {
			more := min(portion, wanted[p]-given[p], total)
			given[p] += more
			total -= more
		}
	}
	return given
}

// markPlanStale makes the next batch describe the log again.
func (r *run) markPlanStale() {
	if r.plan != nil {
		r.plan.stale = true
	}
}

// refresh learns how far the log has been trimmed. The ends never move forward.
func (p *plan) refresh(now *checkpoint.Log) {
	for i := range p.ends {
		p.log.Partitions[i].Low = now.Partitions[i].Low
		p.ends[i] = min(p.ends[i], now.Partitions[i].Stable)
	}
	p.stale = false
}

// remaining returns a span for each partition, from the checkpoint to the plan's end or to a stop.
// It extends the checkpoint to partitions that are new to it.
func (p *plan) remaining(cp *database.Checkpoint, stops map[int]int64) []queue.Span {
	cp.Cover(len(p.ends))
	spans := make([]queue.Span, len(p.ends))
	for i, end := range p.ends {
		at := cp.Partitions[i]
		if stop, ok := stops[i]; ok {
			end = min(end, stop)
		}
		if at.Paused {
			end = at.Offset
		}
		// Another server may have applied more than this run planned.
		spans[i] = queue.Span{Partition: i, From: at.Offset, To: max(end, at.Offset)}
	}
	return spans
}

func (p *plan) reachesHighWatermarks(spans []queue.Span) bool {
	fallsShort := func(s queue.Span) bool { return s.To < p.log.Partitions[s.Partition].High }
	return !slices.ContainsFunc(spans, fallsShort)
}
