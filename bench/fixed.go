package main

import (
	"context"
	"fmt"
	"net/http"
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

func fixedCosts(ctx context.Context, l *lab) ([]report.Row, error) {
	embedded, kafka := enter("embedded", l.smallCalls(rig.Embedded)), enter("Kafka", l.smallCalls(rig.Kafka))
	upsert := enter("one upsert request", l.singles(1, time.Second/2).to(upsertHandler))
	err := l.inTurn(ctx, embedded, upsert, kafka)
	var rows []report.Row
	for _, c := range []*contender{embedded, kafka} {
		small := report.Row{Path: smallUpdate.name, Ours: c.series(smallUpdate), Theirs: upsert.series(medianLatency)}
		rows = append(rows, small.AtMost(10))
		for _, m := range []metric{emptyUpdate, pageOfRows, startUp} {
			rows = append(rows, figure(m.name, m, c))
		}
	}
	return rows, err
}

func (l *lab) smallCalls(stack rig.Stack) trial {
	const calls, size, page = 100, 10, 1_000
	// Enough distinct writes for the page, and then for the small updates.
	w := workload.Distinct(workload.Plain(), page+l.calls(calls)*size)
	table := "/v1/tables/" + w.Table

	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		server, err := r.Mergeq(ctx, rig.Options{Stack: stack}, w)
		if err != nil {
			return nil, err
		}
		pending := rig.Requests(w, size)
		update := func(requests int) (time.Duration, error) {
			if _, err := server.Plan(1).Run(ctx, pending[:requests]); err != nil {
				return 0, err
			}
			pending = pending[requests:]
			return step{http.MethodPost, table + "/update", nil, wrote(requests * size)}.take(ctx, server)
		}
		if _, err := update(page / size); err != nil {
			return nil, err
		}
		s := sample{startUp: server.StartUp.Seconds()}
		rows := step{http.MethodGet, fmt.Sprint(table, "/rows?limit=", page), nil, holds(page)}
		for m, call := range map[metric]func() (time.Duration, error){
			emptyUpdate: func() (time.Duration, error) { return update(0) },
			smallUpdate: func() (time.Duration, error) { return update(1) },
			pageOfRows:  func() (time.Duration, error) { return rows.take(ctx, server) },
		} {
			if s[m], err = l.typical(calls, call); err != nil {
				return nil, err
			}
		}
		return s, w.Verify(ctx, server.Database.DB)
	}
}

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
		all := enter(string(stack), l.repeat(server, 10, step{http.MethodGet, "/v1/depth", nil, queued(len(tables))}))
		one := enter("depth of one table", l.repeat(server, 100, step{http.MethodGet, "/v1/tables/" + tables[0].Table + "/depth", nil, queued(1)}))
		err = l.inTurn(ctx, all, one)
		return []report.Row{compare("Depth of 1,000 tables, each with a write queued", elapsed, all, one).AtMost(50)}, err
	}
}

func (l *lab) repeat(server *rig.Server, calls int, s step) trial {
	return func(ctx context.Context, _ *rig.Rig) (sample, error) {
		seconds, err := l.typical(calls, func() (time.Duration, error) { return s.take(ctx, server) })
		return sample{elapsed: seconds}, err
	}
}
