package main

import (
	"context"
	"fmt"
	"time"

	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

var (
	startUp     = metric{"Start-up on a new database", report.Seconds}
	emptyUpdate = metric{"Empty update", report.Seconds}
	smallUpdate = metric{"Update of 10 writes", report.Seconds}
	pageOfRows  = metric{"A page of 1,000 rows", report.Seconds}
)

// fixedCosts times start-up, and calls that have so little to do that their overhead is all of their time.
func fixedCosts(ctx context.Context, l *lab) ([]report.Row, error) {
	embedded := newContender("embedded", l.smallCalls(rig.Embedded))
	kafka := newContender("Kafka", l.smallCalls(rig.Kafka))
	upsert := newContender("one upsert request", l.singles(1, time.Second/2).trial(upsertHandler))
	if err := l.runInTurn(ctx, embedded, upsert, kafka); err != nil {
		return nil, err
	}
	var rows []report.Row
	for _, c := range []*contender{embedded, kafka} {
		small := report.Row{Path: smallUpdate.name, Ours: c.series(smallUpdate), Theirs: upsert.series(medianLatency)}
		rows = append(rows, small.AtMost(10))
		for _, m := range []metric{emptyUpdate, pageOfRows, startUp} {
			rows = append(rows, figure(m.name, m, c))
		}
	}
	return rows, nil
}

// smallCalls returns the trial that times a start, and calls that have little or nothing to do.
func (l *lab) smallCalls(stack rig.Stack) trial {
	const (
		calls = 100   // Of each kind.
		size  = 10    // Writes in a request.
		page  = 1_000 // Rows in a page.
	)
	// Enough distinct writes for the page, and then for the small updates.
	w := workload.Distinct(workload.Plain(), page+l.calls(calls)*size)
	table := "/v1/tables/" + w.Table

	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		server, err := r.Mergeq(ctx, rig.Options{Stack: stack}, w)
		if err != nil {
			return nil, err
		}
		pending := rig.Requests(w, size)
		// update queues the next so many requests, and times only their update.
		update := func(requests int) (time.Duration, error) {
			if _, err := server.Plan(1).Run(ctx, pending[:requests]); err != nil {
				return 0, err
			}
			pending = pending[requests:]
			return post(table+"/update", nil, wantWrites(requests*size)).run(ctx, server)
		}
		if _, err := update(page / size); err != nil {
			return nil, err
		}
		s := sample{startUp: server.StartUp.Seconds()}
		rows := get(fmt.Sprint(table, "/rows?limit=", page), wantRows(page))
		for _, timed := range []struct {
			metric metric
			call   func() (time.Duration, error)
		}{
			{emptyUpdate, func() (time.Duration, error) { return update(0) }},
			{smallUpdate, func() (time.Duration, error) { return update(1) }},
			{pageOfRows, func() (time.Duration, error) { return rows.run(ctx, server) }},
		} {
			seconds, err := l.medianSeconds(calls, timed.call)
			if err != nil {
				return nil, err
			}
			s[timed.metric] = seconds
		}
		if err := w.Verify(ctx, server.Database.DB); err != nil {
			return nil, err
		}
		return s, nil
	}
}

// manyDepths compares asking for the depth of 1,000 tables with asking for that of one.
func manyDepths(stack rig.Stack) measure {
	return func(ctx context.Context, l *lab) ([]report.Row, error) {
		tables := workload.Distinct(workload.Plain(), 1).Copies(l.size(1_000))
		server, err := l.rig.Mergeq(ctx, rig.Options{Stack: stack}, tables...)
		if err != nil {
			return nil, err
		}
		if _, err := server.Plan(batchConnections).Run(ctx, variant{}.requests(tables, 1)); err != nil {
			return nil, err
		}
		all := newContender(string(stack), l.repeat(server, 10, get("/v1/depth", wantTotalDepth(len(tables)))))
		one := newContender("depth of one table", l.repeat(server, 100, get("/v1/tables/"+tables[0].Table+"/depth", wantDepth(1))))
		if err := l.runInTurn(ctx, all, one); err != nil {
			return nil, err
		}
		return []report.Row{compare("Depth of 1,000 tables, each with a write queued", elapsed, all, one).AtMost(50)}, nil
	}
}

// repeat returns a trial that runs one step many times, on a server that all trials share.
func (l *lab) repeat(server *rig.Server, calls int, s step) trial {
	return func(ctx context.Context, _ *rig.Rig) (sample, error) {
		seconds, err := l.medianSeconds(calls, func() (time.Duration, error) { return s.run(ctx, server) })
		return sample{elapsed: seconds}, err
	}
}
