package main

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"time"

	"mergeq/bench/baseline"
	"mergeq/bench/load"
	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

// eventSenders is the number of connections. With a few requests under way, a server parses some while others wait
// for the disk.
const eventSenders = 4

var (
	allRollUps = []workload.RollUp{workload.Hourly, workload.Daily, workload.Monthly}
	eventID    = []string{"source", "id"}
)

// eventRollUps times raw events from the first request to the last commit. SQL has no sketches, so it is compared
// with mergeq on the two tables without them.
func eventRollUps(ctx context.Context, l *lab) (rows []report.Row, err error) {
	events := workload.NewEvents(l.size(hotWrites))
	plain := []workload.RollUp{workload.Hourly, workload.Monthly}
	for _, size := range []int{1_000, 10_000} {
		run := newEventRun(events, size)
		embedded := newContender("embedded", run.onMergeq(rig.Embedded, allRollUps))
		kafka := newContender("Kafka", run.onMergeq(rig.Kafka, allRollUps))
		unsketched := newContender("Kafka, no sketches", run.onMergeq(rig.Kafka, plain))
		statement := newContender("one SQL statement a batch", run.inSQL(plain))
		if err := l.runInTurn(ctx, embedded, kafka, unsketched, statement); err != nil {
			return nil, err
		}
		path := run.path()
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

func (e eventRun) path() string { return fmt.Sprintf("Events, %d,000 a request", e.size/1_000) }

func (e eventRun) onMergeq(stack rig.Stack, tables []workload.RollUp) trial {
	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		server, err := r.Mergeq(ctx, rig.Options{Stack: stack})
		if err != nil {
			return nil, err
		}
		if err := declareEvents(ctx, server, stack, tables); err != nil {
			return nil, err
		}
		work := func() error { return e.sendAndUpdate(ctx, server) }
		return e.measure(ctx, server.Database, tables, work)
	}
}

func declareEvents(ctx context.Context, server *rig.Server, stack rig.Stack, tables []workload.RollUp) error {
	stream := map[string]any{"id": eventID}
	if stack == rig.Kafka {
		// PostgreSQL updates partitions side by side, so the stream has one for each core.
		stream["partition_by"] = "subject"
		stream["partitions"] = runtime.NumCPU()
	}
	if _, err := server.Call(ctx, http.MethodPut, "/v1/streams/llm", stream); err != nil {
		return err
	}
	for _, table := range tables {
		if err := server.DeclareOn(ctx, "llm", table.Table, table.Definition()); err != nil {
			return err
		}
	}
	return nil
}

func (e eventRun) sendAndUpdate(ctx context.Context, server *rig.Server) error {
	plan := load.Plan{URL: server.URL + "/v1/streams", Connections: eventSenders}
	if _, err := plan.Run(ctx, e.requests); err != nil {
		return err
	}
	_, err := post("/v1/streams/llm/update", nil, wantDuplicates(e.events.Repeats())).run(ctx, server)
	return err
}

// inSQL is spared HTTP and JSON: its batches are arrays before the clock starts. It has one connection, since
// every batch changes the same hot rows.
func (e eventRun) inSQL(tables []workload.RollUp) trial {
	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		db, err := r.NewDatabase(ctx)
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
func (e eventRun) measure(ctx context.Context, db rig.Database, tables []workload.RollUp, work func() error) (sample, error) {
	result := sample{}
	timed := func() error {
		start := time.Now()
		err := work()
		result[wholeRate] = rate(len(e.events), time.Since(start))
		return err
	}
	if db.Engine == rig.PostgreSQL {
		wal, err := db.CountWAL(ctx, timed)
		if err != nil {
			return nil, err
		}
		result[walPerWrite] = wal / float64(len(e.events))
	} else if err := timed(); err != nil {
		return nil, err
	}
	return result, e.events.Verify(ctx, db.DB, tables...)
}
