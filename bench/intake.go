package main

import (
	"context"
	"crypto/rand"
	"time"

	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

const (
	singlePath = "One write a request, 256 connections"
	batchPath  = "1,000 writes a request"

	batchConnections = 8
)

func (l *lab) singles(connections int, limit time.Duration) traffic {
	return newTraffic(l.hot(workload.Plain(), hotWrites).First(l.size(500_000)), 1, connections).lasting(l.limit(limit))
}

func (l *lab) batches() traffic {
	return newTraffic(l.hot(workload.Plain(), hotWrites), batchSize, batchConnections)
}

func singleWrites(ctx context.Context, l *lab) ([]report.Row, error) {
	t := l.singles(256, 2*time.Second)
	guarded := mergeq(rig.Options{Stack: rig.Embedded, Token: rand.Text() + rand.Text()})
	tokens := enter("embedded, tokens on", t.to(guarded))
	embedded := enter("embedded", t.to(embeddedStack))
	kafka := enter("Kafka", t.to(kafkaStack))
	upsert := enter("an upsert a request", t.to(upsertHandler))
	empty := enter("an empty handler", t.to(emptyHandler))
	err := l.inTurn(ctx, tokens, embedded, empty, upsert, kafka)
	return []report.Row{
		compare(singlePath, intakeRate, embedded, upsert).AtLeast(4).Charted(),
		compare(singlePath, intakeRate, kafka, upsert).AtLeast(3).Charted(),
		compare(singlePath+": p99", p99Latency, embedded, upsert).Below(1),
		compare(singlePath+": p99", p99Latency, kafka, upsert).Below(1),
		compare(singlePath, intakeRate, embedded, empty).AtLeast(0.7),
		compare(singlePath, intakeRate, tokens, embedded),
	}, err
}

func oneConnection(ctx context.Context, l *lab) ([]report.Row, error) {
	const path = "One write a request, 1 connection: median"
	t := l.singles(1, time.Second)
	embedded := enter("embedded", t.to(embeddedStack))
	kafka := enter("Kafka", t.to(kafkaStack))
	upsert := enter("an upsert a request", t.to(upsertHandler))
	err := l.inTurn(ctx, embedded, upsert, kafka)
	return []report.Row{
		compare(path, medianLatency, embedded, upsert).Below(1),
		compare(path, medianLatency, kafka, upsert).Below(1),
	}, err
}

func wholePath(ctx context.Context, l *lab) ([]report.Row, error) {
	const path = "First POST to last row committed"
	t := l.batches()
	embedded := enter("embedded", t.to(embeddedStack))
	kafka := enter("Kafka", t.to(kafkaStack))
	// The handler would need half a minute for all the writes.
	t.connections, t.limit = batchedUpsertConnections, l.limit(3*time.Second)
	upsert := enter("a batch of upserts a request", t.to(upsertHandler))
	err := l.inTurn(ctx, embedded, upsert, kafka)
	return []report.Row{
		compare(batchPath, intakeRate, embedded, upsert).AtLeast(10),
		compare(batchPath, intakeRate, kafka, upsert).AtLeast(10),
		figure(hotPath, updateRate, embedded),
		report.Row{Path: hotPath, Ours: kafka.series(updateRate), Theirs: upsert.series(wholeRate)}.AtLeast(10),
		compare(path, wholeRate, embedded, upsert),
		compare(path, wholeRate, kafka, upsert).Charted(),
	}, err
}
