package main

import (
	"context"
	"fmt"

	"mergeq/bench/report"
	"mergeq/bench/workload"
)

const (
	hotPath       = "Update, hot, 1,000 writes a record"
	hotSinglePath = "Update, hot, one write a record"
	emptyPath     = "Update, distinct, empty table"
	fullPath      = "Update, distinct, full table"
)

func distinctUpdate(ctx context.Context, l *lab) ([]report.Row, error) {
	b := &backlog{Workload: l.distinct(workload.Plain()), size: batchSize}
	if err := l.queue(ctx, b); err != nil {
		return nil, err
	}
	kafka, limit := enter("Kafka", b.update), enter("a bare COPY", bareCopy(b.Workload))
	err := l.inTurn(ctx, kafka, limit)
	return []report.Row{compare(emptyPath, updateRate, kafka, limit).AtLeast(0.6)}, err
}

func keyedUpdate(ctx context.Context, l *lab) ([]report.Row, error) {
	w := l.hot(workload.Plain(), hotWrites/4)
	with, without := &backlog{Workload: w, size: 1, keyed: true}, &backlog{Workload: w, size: 1}
	if err := l.queue(ctx, with, without); err != nil {
		return nil, err
	}
	keyed, plain := enter("Kafka, idempotency keys", with.update), enter("no keys", without.update)
	err := l.inTurn(ctx, keyed, plain)
	return []report.Row{compare(hotSinglePath, updateRate, keyed, plain).AtLeast(0.4)}, err
}

// rejectingUpdate has one bad write in every so many, and may take limit times as long.
func rejectingUpdate(every int, limit float64) measure {
	return func(ctx context.Context, l *lab) ([]report.Row, error) {
		good := &backlog{Workload: l.hot(workload.Plain(), hotWrites/2), size: batchSize}
		good.Checked = true
		bad := *good
		bad.BadEvery = min(every, bad.Writes)
		if err := l.queue(ctx, good, &bad); err != nil {
			return nil, err
		}
		clean := enter("no bad writes", good.update)
		rejecting := enter(fmt.Sprintf("Kafka, 1 bad write in %d", bad.BadEvery), bad.update)
		err := l.inTurn(ctx, clean, rejecting)
		return []report.Row{compare(hotPath, elapsed, rejecting, clean).AtMost(limit)}, err
	}
}

func flatMemory(ctx context.Context, l *lab) ([]report.Row, error) {
	const (
		path = "Peak resident memory, distinct update"
		flat = 1.25 // Leaves room for when the collector happens to run.
	)
	small := &backlog{Workload: l.distinct(workload.Plain()), size: batchSize}
	large := &backlog{Workload: workload.Distinct(workload.Plain(), 10*small.Writes), size: batchSize}
	if err := l.queue(ctx, small, large); err != nil {
		return nil, err
	}
	usual, tenfold := enter("the usual backlog", small.update), enter("Kafka, 10 times the backlog", large.update)
	err := l.inTurn(ctx, usual, tenfold)
	return []report.Row{
		compare(path, peakMemory, tenfold, usual).AtMost(flat),
		figure(path, peakMemory, tenfold).Below(512 << 20),
		compare(emptyPath, updateRate, tenfold, usual),
	}, err
}
