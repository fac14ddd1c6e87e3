package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"mergeq/bench/baseline"
	"mergeq/bench/load"
	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
	"mergeq/client"
)

// eventRollUps times raw events from the first request to the last commit. SQL has no sketches, so it is compared
// with mergeq on the two tables without them.
func eventRollUps(ctx context.Context, l *lab) (rows []report.Row, err error) {
	events := workload.NewEvents(l.size(hotWrites))
	all := slices.Sorted(maps.Keys(workload.EventTables))
	plain := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return name == workload.SketchTable })
	for _, size := range []int{1_000, 10_000} {
		run := newEventRun(events, size)
		embedded := newContender("embedded", run.onMergeq(rig.Embedded, all))
		kafka := newContender("Kafka", run.onMergeq(rig.Kafka, all))
		unsketched := newContender("Kafka, no sketches", run.onMergeq(rig.Kafka, plain))
		statement := newContender("one SQL statement a batch", run.inSQL(plain))
		if err := l.runInTurn(ctx, embedded, kafka, unsketched, statement); err != nil {
			return nil, err
		}
		path := fmt.Sprintf("Events, %d,000 a request", size/1_000)
		rows = append(rows,
			figure(path, wholeRate, embedded),
			figure(path, wholeRate, kafka),
			compare(path, wholeRate, unsketched, statement).AtLeast(5),
			compare(path+", WAL", walPerWrite, unsketched, statement).AtMost(1.0/3))
	}
	return rows, nil
}

// An eventRun is events in batches of one size.
type eventRun struct {
	events   workload.Events
	size     int
	requests []load.Request
}

func newEventRun(events workload.Events, size int) eventRun {
	run := eventRun{events: events, size: size}
	for batch := range slices.Chunk(events, size) {
		run.requests = append(run.requests, load.Request{Path: "/llm/writes", Body: batch.JSON()})
	}
	return run
}

func (e eventRun) onMergeq(stack rig.Stack, tables []string) trial {
	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		server, err := r.Mergeq(ctx, rig.Options{Stack: stack})
		if err != nil {
			return nil, err
		}
		if err := declareEvents(ctx, server.Client(), tables); err != nil {
			return nil, err
		}
		work := func() error { return e.sendAndUpdate(ctx, server) }
		return e.measure(ctx, server.Database, tables, work)
	}
}

func declareEvents(ctx context.Context, api *client.Client, tables []string) error {
	if _, err := api.DeclareStream(ctx, "llm", []byte(workload.EventStream), false); err != nil {
		return err
	}
	for _, name := range tables {
		if _, err := api.Declare(ctx, name, []byte(workload.EventTables[name]), false); err != nil {
			return err
		}
	}
	return nil
}

func (e eventRun) sendAndUpdate(ctx context.Context, server *rig.Server) error {
	// With a few requests under way, the server parses some while others wait for the queue.
	plan := load.Plan{URL: server.URL + "/v1/streams", Connections: 4}
	if _, err := plan.Run(ctx, e.requests); err != nil {
		return err
	}
	_, err := post("/v1/streams/llm/update", nil, wantDuplicates(e.events.Repeats())).run(ctx, server)
	return err
}

// inSQL is spared HTTP and JSON: its batches are arrays before the clock starts. It has one connection, since
// every batch changes the same hot rows.
func (e eventRun) inSQL(tables []string) trial {
	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		db, err := r.Postgres(ctx)
		if err != nil {
			return nil, err
		}
		if _, err := db.ExecContext(ctx, baseline.EventSchema); err != nil {
			return nil, err
		}
		var batches [][]any
		for batch := range slices.Chunk(e.events, e.size) {
			batches = append(batches, baseline.EventArguments(batch))
		}
		return e.measure(ctx, db, tables, func() error {
			for _, arguments := range batches {
				if _, err := db.ExecContext(ctx, baseline.RollUpEvents, arguments...); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

// measure times the work, counts its WAL if the database is PostgreSQL, and then verifies the tables.
func (e eventRun) measure(ctx context.Context, db rig.Database, tables []string, work func() error) (sample, error) {
	result := sample{}
	timed := func() error {
		start := time.Now()
		err := work()
		result[wholeRate] = rate(len(e.events), time.Since(start))
		return err
	}
	if db.IsPostgres() {
		wal, err := db.CountWAL(ctx, timed)
		if err != nil {
			return nil, err
		}
		result[walPerWrite] = wal / float64(len(e.events))
	} else if err := timed(); err != nil {
		return nil, err
	}
	return result, e.events.Verify(ctx, db.DB, tables)
}
