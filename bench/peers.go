package main

import (
	"context"
	"runtime"
	"time"

	"mergeq/bench/peer"
	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

func againstBridge(ctx context.Context, l *lab) ([]report.Row, error) {
	url, err := peer.StartCamel(ctx, l.rig)
	if err != nil {
		return nil, err
	}
	singles, batches := l.singles(256, 2*time.Second), l.batches().lasting(l.limit(2*time.Second))
	// Camel's rate triples over its first twenty seconds.
	long := singles.lasting(l.limit(25 * time.Second))
	if err := l.warmUp(ctx, long.to(bridge(url)), batches.to(bridge(url))); err != nil {
		return nil, err
	}
	ourSingles, theirSingles := enter("Kafka", singles.to(kafkaStack)), enter("Apache Camel", singles.to(bridge(url)))
	ourBatches, theirBatches := enter("Kafka", batches.to(kafkaStack)), enter("Apache Camel", batches.to(bridge(url)))
	err = l.inTurn(ctx, ourSingles, theirSingles, ourBatches, theirBatches)
	return []report.Row{
		compare(singlePath, intakeRate, ourSingles, theirSingles).AtLeast(2).Charted(),
		compare(batchPath, intakeRate, ourBatches, theirBatches).AtLeast(2),
	}, err
}

// bridge sends the writes to a topic of mergeq's, whose update then shows that they all arrived.
func bridge(url string) opener {
	return func(ctx context.Context, r *rig.Rig, w workload.Workload) (endpoint, error) {
		namespace := r.Namespace()
		endpoint, err := mergeq(rig.Options{Stack: rig.Kafka, Namespace: namespace})(ctx, r, w)
		endpoint.plan.URL = url + "/" + namespace
		return endpoint, err
	}
}

func againstSpark(ctx context.Context, l *lab) ([]report.Row, error) {
	const name = "Spark Structured Streaming"
	w := l.hot(workload.Plain(), hotWrites)
	batched, single := &backlog{Workload: w, size: batchSize}, &backlog{Workload: w, size: 1}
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
	ourBatched, theirBatched := enter("Kafka", batched.update), enter(name, batched.drainedBy(spark))
	ourSingle, theirSingle := enter("Kafka", single.update), enter(name, single.drainedBy(spark))
	err = l.inTurn(ctx, ourBatched, theirBatched, ourSingle, theirSingle)
	return []report.Row{
		compare(hotPath, updateRate, ourBatched, theirBatched).AtLeast(3).Charted(),
		compare(hotSinglePath, updateRate, ourSingle, theirSingle).AtLeast(2),
	}, err
}

func againstDebeziumHot(ctx context.Context, l *lab) ([]report.Row, error) {
	w := l.hot(workload.Overwriting(), hotWrites)
	batched, single := &backlog{Workload: w, size: batchSize}, &backlog{Workload: w, size: 1}
	if err := l.queue(ctx, batched, single); err != nil {
		return nil, err
	}
	debezium, err := l.debezium(ctx, *single)
	if err != nil {
		return nil, err
	}
	ourBatched, ourSingle := enter("Kafka", batched.update), enter("Kafka", single.update)
	err = l.inTurn(ctx, ourBatched, debezium, ourSingle)
	return []report.Row{
		compare(hotPath, updateRate, ourBatched, debezium).AtLeast(20).Charted(),
		compare(hotSinglePath, updateRate, ourSingle, debezium).AtLeast(5),
	}, err
}

func againstDebeziumDistinct(path string, full bool) measure {
	return func(ctx context.Context, l *lab) ([]report.Row, error) {
		b := &backlog{Workload: l.distinct(workload.Overwriting()), size: batchSize, full: full}
		if err := l.queue(ctx, b); err != nil {
			return nil, err
		}
		debezium, err := l.debezium(ctx, *b)
		if err != nil {
			return nil, err
		}
		kafka := enter("Kafka", b.update)
		err = l.inTurn(ctx, kafka, debezium)
		return []report.Row{compare(path, updateRate, kafka, debezium).AtLeast(2).Charted()}, err
	}
}

// debezium returns a warm sink, with the backlog's writes queued as suits it:
// a write a record, the only form it reads, and a partition and a task a core.
func (l *lab) debezium(ctx context.Context, b backlog) (*contender, error) {
	b.size, b.Partitions = 1, runtime.NumCPU()
	warm := backlog{Workload: b.First(b.Writes / 2), size: 1}
	if err := l.queue(ctx, &b, &warm); err != nil {
		return nil, err
	}
	sink, err := peer.StartDebezium(ctx, l.rig)
	if err != nil {
		return nil, err
	}
	return enter("Debezium JDBC sink", b.drainedBy(sink)), l.warmUp(ctx, warm.drainedBy(sink))
}
