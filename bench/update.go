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

// distinctUpdate compares an update of distinct keys into an empty table with a COPY of the same rows.
func distinctUpdate(ctx context.Context, l *lab) ([]report.Row, error) {
	b := &backlog{Workload: l.distinct(workload.Plain()), size: batchSize}
	kafka := newContender("Kafka", b.update)
	limit := newContender("a bare COPY", bareCopy(b.Workload))
	if err := l.runInTurn(ctx, kafka, limit); err != nil {
		return nil, err
	}
	return []report.Row{compare(emptyPath, updateRate, kafka, limit).AtLeast(0.6)}, nil
}

// keyedUpdate shows what an idempotency key on every record costs an update.
func keyedUpdate(ctx context.Context, l *lab) ([]report.Row, error) {
	w := l.hot(workload.Plain(), hotWrites/4)
	with := &backlog{Workload: w, size: 1, keyed: true}
	without := &backlog{Workload: w, size: 1}
	if err := l.queue(ctx, with, without); err != nil {
		return nil, err
	}
	keyed := newContender("Kafka, idempotency keys", with.update)
	plain := newContender("no keys", without.update)
	if err := l.runInTurn(ctx, keyed, plain); err != nil {
		return nil, err
	}
	return []report.Row{compare(hotSinglePath, updateRate, keyed, plain).AtLeast(0.4)}, nil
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
		clean := newContender("no bad writes", good.update)
		rejecting := newContender(fmt.Sprintf("Kafka, 1 bad write in %d", bad.BadEvery), bad.update)
		if err := l.runInTurn(ctx, clean, rejecting); err != nil {
			return nil, err
		}
		return []report.Row{compare(hotPath, elapsed, rejecting, clean).AtMost(limit)}, nil
	}
}

// flatMemory checks that an update's peak memory does not grow with its backlog.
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
	usual := newContender("the usual backlog", small.update)
	tenfold := newContender("Kafka, 10 times the backlog", large.update)
	if err := l.runInTurn(ctx, usual, tenfold); err != nil {
		return nil, err
	}
	return []report.Row{
		compare(path, peakMemory, tenfold, usual).AtMost(flat),
		figure(path, peakMemory, tenfold).Below(512 << 20),
		compare(emptyPath, updateRate, tenfold, usual),
	}, nil
}
