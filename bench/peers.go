package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"mergeq/bench/peer"
	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

// againstBridge compares intake with that of an HTTP bridge to Kafka.
func againstBridge(ctx context.Context, l *lab) ([]report.Row, error) {
	url, err := peer.StartCamel(ctx, l.rig)
	if err != nil {
		return nil, err
	}
	singles := l.singles(256, 2*time.Second)
	batches := l.batches().lasting(l.limit(2 * time.Second))
	// Camel's rate triples over its first twenty seconds.
	long := singles.lasting(l.limit(25 * time.Second))
	if err := l.warmUp(ctx, long.trial(bridge(url)), batches.trial(bridge(url))); err != nil {
		return nil, err
	}
	ourSingles := newContender("Kafka", singles.trial(kafkaStack))
	theirSingles := newContender("Apache Camel", singles.trial(bridge(url)))
	ourBatches := newContender("Kafka", batches.trial(kafkaStack))
	theirBatches := newContender("Apache Camel", batches.trial(bridge(url)))
	if err := l.runInTurn(ctx, ourSingles, theirSingles, ourBatches, theirBatches); err != nil {
		return nil, err
	}
	return []report.Row{
		compare(singlePath, intakeRate, ourSingles, theirSingles).AtLeast(2).Charted(),
		compare(batchPath, intakeRate, ourBatches, theirBatches).AtLeast(2),
	}, nil
}

// bridge sends the writes to a topic of mergeq's, whose update then shows that they all arrived.
func bridge(url string) opener {
	return func(ctx context.Context, r *rig.Rig, w workload.Workload) (endpoint, error) {
		namespace := r.Namespace()
		ours, err := mergeq(rig.Options{Stack: rig.Kafka, Namespace: namespace})(ctx, r, w)
		if err != nil {
			return endpoint{}, err
		}
		ours.plan.URL = url + "/" + namespace
		return ours, nil
	}
}

// againstClickHouse times events from the first request to the last commit.
func againstClickHouse(ctx context.Context, l *lab) (rows []report.Row, err error) {
	clickHouse, err := peer.StartClickHouse(ctx, l.rig)
	if err != nil {
		return nil, err
	}
	events := workload.NewEvents(l.size(hotWrites))
	if err := l.warmUp(ctx, newEventRun(events[:len(events)/50], 1_000).inClickHouse(clickHouse)); err != nil {
		return nil, err
	}
	for _, batches := range []struct {
		size   int
		target float64
	}{{10_000, 2}, {1_000, 4}} {
		run := newEventRun(events, batches.size)
		embedded := newContender("embedded", run.onMergeq(rig.Embedded, allRollUps))
		kafka := newContender("Kafka", run.onMergeq(rig.Kafka, allRollUps))
		theirs := newContender("ClickHouse", run.inClickHouse(clickHouse))
		if err := l.runInTurn(ctx, embedded, theirs, kafka); err != nil {
			return nil, err
		}
		rows = append(rows,
			compare(run.path(), wholeRate, embedded, theirs).AtLeast(batches.target),
			compare(run.path(), wholeRate, kafka, theirs).AtLeast(batches.target).Charted())
	}
	return rows, nil
}

func (e eventRun) inClickHouse(clickHouse *peer.ClickHouse) trial {
	counted := e.events.CountingRepeats()
	daily := workload.CoarseDaily(16.0 / 1024) // From 1,024 ms on, quantileTiming rounds to 16 ms.
	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		took, db, err := clickHouse.RollUp(r, e.requests, eventSenders)
		if err != nil {
			return nil, err
		}
		return sample{wholeRate: rate(len(e.events), took)}, counted.Verify(ctx, db.DB, workload.Hourly, daily, workload.Monthly)
	}
}

// againstSpark compares an update of hot keys with a Spark job that groups and upserts the same records.
func againstSpark(ctx context.Context, l *lab) ([]report.Row, error) {
	const name = "Spark Structured Streaming"
	w := l.hot(workload.Plain(), hotWrites)
	batched := &backlog{Workload: w, size: batchSize}
	single := &backlog{Workload: w, size: 1}
	if err := l.queue(ctx, batched, single); err != nil {
		return nil, err
	}
	spark, err := peer.StartSpark(ctx, l.rig)
	if err != nil {
		return nil, err
	}
	if err := l.warmUp(ctx, batched.drainedBy(spark), single.drainedBy(spark)); err != nil {
		return nil, err
	}
	ourBatched := newContender("Kafka", batched.update)
	theirBatched := newContender(name, batched.drainedBy(spark))
	ourSingle := newContender("Kafka", single.update)
	theirSingle := newContender(name, single.drainedBy(spark))
	if err := l.runInTurn(ctx, ourBatched, theirBatched, ourSingle, theirSingle); err != nil {
		return nil, err
	}
	return []report.Row{
		compare(hotPath, updateRate, ourBatched, theirBatched).AtLeast(8).Charted(),
		compare(hotSinglePath, updateRate, ourSingle, theirSingle).AtLeast(4),
	}, nil
}

// againstDebeziumHot compares an update of hot keys with the Debezium JDBC sink.
func againstDebeziumHot(ctx context.Context, l *lab) ([]report.Row, error) {
	w := l.hot(workload.Overwriting(), hotWrites)
	batched := &backlog{Workload: w, size: batchSize}
	single := &backlog{Workload: w, size: 1}
	if err := l.queue(ctx, batched, single); err != nil {
		return nil, err
	}
	debezium, err := l.debezium(ctx, *single)
	if err != nil {
		return nil, err
	}
	ourBatched := newContender("Kafka", batched.update)
	ourSingle := newContender("Kafka", single.update)
	if err := l.runInTurn(ctx, ourBatched, debezium, ourSingle); err != nil {
		return nil, err
	}
	return []report.Row{
		compare(hotPath, updateRate, ourBatched, debezium).AtLeast(20).Charted(),
		compare(hotSinglePath, updateRate, ourSingle, debezium).AtLeast(5),
	}, nil
}

// againstDebeziumHotPartitioned gives mergeq the same partitions as the sink. Each request is split among
// them, so it has enough writes to leave about batchSize in each record.
func againstDebeziumHotPartitioned(ctx context.Context, l *lab) ([]report.Row, error) {
	w := l.hot(workload.Overwriting().Partitioned(runtime.NumCPU()), hotWrites)
	return l.compareWithDebezium(ctx, hotPath, &backlog{Workload: w, size: batchSize * w.Partitions}, 10)
}

// againstDebeziumDistinct compares an update of distinct keys with the sink, into a table that is empty or full.
func againstDebeziumDistinct(path string, full bool, target float64) measure {
	return func(ctx context.Context, l *lab) ([]report.Row, error) {
		w := l.distinct(workload.Overwriting().Partitioned(runtime.NumCPU()))
		return l.compareWithDebezium(ctx, path, &backlog{Workload: w, size: batchSize, full: full}, target)
	}
}

// compareWithDebezium times mergeq and the sink on one backlog.
func (l *lab) compareWithDebezium(ctx context.Context, path string, b *backlog, target float64) ([]report.Row, error) {
	if err := l.queue(ctx, b); err != nil {
		return nil, err
	}
	debezium, err := l.debezium(ctx, *b)
	if err != nil {
		return nil, err
	}
	kafka := newContender(fmt.Sprintf("Kafka, %d partitions", b.Partitions), b.update)
	if err := l.runInTurn(ctx, kafka, debezium); err != nil {
		return nil, err
	}
	row := compare(path, updateRate, kafka, debezium).AtLeast(target)
	if engine := l.rig.Engine; engine != rig.PostgreSQL {
		row.Path += ", on " + string(engine)
	}
	// The chart has room for only one of MySQL and MariaDB.
	if l.rig.Engine != rig.MariaDB {
		row = row.Charted()
	}
	return []report.Row{row}, nil
}

// debezium returns a warm sink, with the backlog's writes queued as suits it:
// a write a record, the only form it reads, and a partition and a task a core.
func (l *lab) debezium(ctx context.Context, b backlog) (*contender, error) {
	b.size = 1
	b.Partitions = runtime.NumCPU()
	warm := backlog{Workload: b.First(b.Writes / 2), size: 1}
	if err := l.queue(ctx, &b, &warm); err != nil {
		return nil, err
	}
	sink, err := peer.StartDebezium(ctx, l.rig)
	if err != nil {
		return nil, err
	}
	if err := l.warmUp(ctx, warm.drainedBy(sink)); err != nil {
		return nil, err
	}
	return newContender("Debezium JDBC sink", b.drainedBy(sink)), nil
}
