package main

import (
	"context"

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

func rejectingUpdate(ctx context.Context, l *lab) ([]report.Row, error) {
	w := l.hot(workload.Plain(), 1_000_000)
	w.Checked = true
	badEvery := func(writes int) *backlog {
		w.BadEvery = writes
		return &backlog{Workload: w, size: batchSize}
	}
	none, one, many := badEvery(0), badEvery(w.Writes), badEvery(100)
	if err := l.queue(ctx, none, one, many); err != nil {
		return nil, err
	}
	clean := enter("no bad writes", none.update)
	rare, common := enter("Kafka, 1 bad in a million", one.update), enter("Kafka, 1 bad in 100", many.update)
	err := l.inTurn(ctx, rare, clean, common)
	return []report.Row{
		compare(hotPath, elapsed, rare, clean).AtMost(3),
		compare(hotPath, elapsed, common, clean).AtMost(20),
	}, err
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
