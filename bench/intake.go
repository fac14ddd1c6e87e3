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

// singles returns hot traffic of one write a request, which lasts for a limited time.
func (l *lab) singles(connections int, limit time.Duration) traffic {
	return newTraffic(l.hot(workload.Plain(), hotWrites).First(l.size(500_000)), 1, connections).lasting(l.limit(limit))
}

// batches returns hot traffic of batchSize writes a request.
func (l *lab) batches() traffic {
	return newTraffic(l.hot(workload.Plain(), hotWrites), batchSize, batchConnections)
}

// singleWrites compares the rate and latency of intake when many connections each send one write a request.
func singleWrites(ctx context.Context, l *lab) ([]report.Row, error) {
	t := l.singles(256, 2*time.Second)
	guarded := mergeq(rig.Options{Stack: rig.Embedded, Token: rand.Text() + rand.Text()})
	tokens := newContender("embedded, tokens on", t.trial(guarded))
	embedded := newContender("embedded", t.trial(embeddedStack))
	kafka := newContender("Kafka", t.trial(kafkaStack))
	upsert := newContender("an upsert a request", t.trial(upsertHandler))
	empty := newContender("an empty handler", t.trial(emptyHandler))
	if err := l.runInTurn(ctx, tokens, embedded, empty, upsert, kafka); err != nil {
		return nil, err
	}
	return []report.Row{
		compare(singlePath, intakeRate, embedded, upsert).AtLeast(4).Charted(),
		compare(singlePath, intakeRate, kafka, upsert).AtLeast(3).Charted(),
		compare(singlePath+": p99", p99Latency, embedded, upsert).Below(1),
		compare(singlePath+": p99", p99Latency, kafka, upsert).Below(1),
		compare(singlePath, intakeRate, embedded, empty).AtLeast(0.7),
		compare(singlePath, intakeRate, tokens, embedded),
	}, nil
}

// oneConnection compares the latency of a single write on a server that has nothing else to do.
func oneConnection(ctx context.Context, l *lab) ([]report.Row, error) {
	const path = "One write a request, 1 connection: median"
	t := l.singles(1, time.Second)
	embedded := newContender("embedded", t.trial(embeddedStack))
	kafka := newContender("Kafka", t.trial(kafkaStack))
	upsert := newContender("an upsert a request", t.trial(upsertHandler))
	if err := l.runInTurn(ctx, embedded, upsert, kafka); err != nil {
		return nil, err
	}
	return []report.Row{
		compare(path, medianLatency, embedded, upsert).Below(1),
		compare(path, medianLatency, kafka, upsert).Below(1),
	}, nil
}

// oneClient sends each batch only when the one before it is acknowledged.
func oneClient(ctx context.Context, l *lab) ([]report.Row, error) {
	const path = batchPath + ", from one client"
	t := newTraffic(l.hot(workload.Plain(), hotWrites), batchSize, 1).lasting(l.limit(2 * time.Second))
	embedded := newContender("embedded", t.trial(embeddedStack))
	kafka := newContender("Kafka", t.trial(kafkaStack))
	upsert := newContender("a batch of upserts a request", t.trial(upsertHandler))
	if err := l.runInTurn(ctx, embedded, upsert, kafka); err != nil {
		return nil, err
	}
	return []report.Row{
		compare(path, intakeRate, embedded, upsert).AtLeast(10),
		compare(path, intakeRate, kafka, upsert).AtLeast(10),
	}, nil
}

// wholePath times batches from the first request to the last commit, and also their intake and update apart.
func wholePath(ctx context.Context, l *lab) ([]report.Row, error) {
	const path = "First POST to last row committed"
	t := l.batches()
	embedded := newContender("embedded", t.trial(embeddedStack))
	kafka := newContender("Kafka", t.trial(kafkaStack))
	// The handler would need half a minute for all the writes.
	t.connections = batchedUpsertConnections
	t.limit = l.limit(3 * time.Second)
	upsert := newContender("a batch of upserts a request", t.trial(upsertHandler))
	if err := l.runInTurn(ctx, embedded, upsert, kafka); err != nil {
		return nil, err
	}
	return []report.Row{
		compare(batchPath, intakeRate, embedded, upsert).AtLeast(10),
		compare(batchPath, intakeRate, kafka, upsert).AtLeast(10),
		figure(hotPath, updateRate, embedded),
		report.Row{Path: hotPath, Ours: kafka.series(updateRate), Theirs: upsert.series(wholeRate)}.AtLeast(10),
		compare(path, wholeRate, embedded, upsert),
		compare(path, wholeRate, kafka, upsert).Charted(),
	}, nil
}
