package main

import (
	"bytes"
	"context"
	"time"

	"mergeq/bench/baseline"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

// A backlog is a workload in a Kafka topic. Each trial drains it into a new database. If lab.queue has filled the
// topic, all trials share it. Otherwise each of mergeq's fills its own, which for a small backlog is quicker than
// adopting one.
type backlog struct {
	workload.Workload
	// size is the number of writes in a record.
	size int
	// keyed gives each record an idempotency key. It needs a size of 1.
	keyed bool
	// full starts the table with other values for each of the distinct keys.
	full bool

	namespace string
}

// queue fills a topic for each backlog. mergeq makes them, so that peers read
// topics with the same settings.
func (l *lab) queue(ctx context.Context, backlogs ...*backlog) error {
	config := l.rig.Config
	config.Profiles = "" // Filling is not measured.
	for _, b := range backlogs {
		b.namespace = l.rig.Namespace()
		if err := config.With(ctx, func(r *rig.Rig) error { return b.fill(ctx, r) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *backlog) fill(ctx context.Context, r *rig.Rig) error {
	server, err := r.Mergeq(ctx, rig.Options{Stack: rig.Kafka, Namespace: b.namespace}, b.Workload)
	if err != nil {
		return err
	}
	if b.size == 1 {
		return r.Produce(ctx, b.topic(), b.Workload, b.keyed)
	}
	return server.Fill(ctx, b.Workload, b.size)
}

func (b *backlog) topic() string { return b.namespace + "." + b.Table }

// server starts a mergeq that has the backlog ahead of it.
func (b *backlog) server(ctx context.Context, r *rig.Rig) (*rig.Server, error) {
	shared := b.namespace != ""
	server, err := r.Mergeq(ctx, rig.Options{Stack: rig.Kafka, Namespace: b.namespace, Adopt: shared}, b.Workload)
	if err != nil || shared {
		return server, err
	}
	return server, server.Fill(ctx, b.Workload, b.size)
}

// prepare fills the table beforehand, if the backlog is for a full one.
func (b *backlog) prepare(ctx context.Context, db rig.Database) error {
	if !b.full {
		return nil
	}
	older := b.Workload
	older.Seed++
	if err := preload(ctx, db, older); err != nil {
		return err
	}
	return db.Analyze(ctx, b.Table)
}

// preload stores a workload of distinct keys in an empty table.
func preload(ctx context.Context, db rig.Database, w workload.Workload) error {
	if db.Engine == rig.PostgreSQL {
		_, err := copyInto(ctx, db, w)
		return err
	}
	const rowsPerInsert = 10_000
	for _, batch := range w.Batches(rowsPerInsert) {
		writes, err := baseline.Decode(bytes.NewReader(batch))
		if err != nil {
			return err
		}
		if err := baseline.Insert(ctx, db.DB, writes); err != nil {
			return err
		}
	}
	return nil
}

// update is mergeq's trial.
func (b *backlog) update(ctx context.Context, r *rig.Rig) (sample, error) {
	server, err := b.server(ctx, r)
	if err != nil {
		return nil, err
	}
	if err := b.prepare(ctx, server.Database); err != nil {
		return nil, err
	}
	took, err := server.Drain(ctx, b.Workload)
	if err != nil {
		return nil, err
	}
	usage, err := server.Usage()
	if err != nil {
		return nil, err
	}
	return sample{updateRate: rate(b.Writes, took), elapsed: took.Seconds(), peakMemory: float64(usage.PeakResident)}, nil
}

// A sink is a peer that drains a topic into a table.
type sink interface {
	Drain(ctx context.Context, r *rig.Rig, topic string, w workload.Workload, db rig.Database) (time.Duration, error)
}

// drainedBy returns a peer's trial.
func (b *backlog) drainedBy(peer sink) trial {
	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		db, err := r.NewDatabase(ctx, b.Workload)
		if err != nil {
			return nil, err
		}
		if err := b.prepare(ctx, db); err != nil {
			return nil, err
		}
		took, err := peer.Drain(ctx, r, b.topic(), b.Workload, db)
		if err != nil {
			return nil, err
		}
		if err := b.Verify(ctx, db.DB); err != nil {
			return nil, err
		}
		return sample{updateRate: rate(b.Writes, took)}, nil
	}
}
