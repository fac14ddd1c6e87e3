package main

import (
	"context"
	"fmt"
	"net/url"

	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

// A namedStep is timed under its name. One without a name only checks, or sets up the next.
type namedStep struct {
	name string
	step step
}

func (s namedStep) metric() metric { return metric{s.name, report.Seconds} }

// offsetSteps calls every offset route, and ends with the backlog applied and trimmed.
func offsetSteps(w workload.Workload) []namedStep {
	records := w.Writes / batchSize
	some := min(10, records/2)
	table := "/v1/tables/" + w.Table
	seek := func(to string) step { return post(table+"/seek", map[string]any{"to": to, "force": true}, nil) }
	return []namedStep{
		{"Offsets at the end", get(table+"/offsets?at=latest", wantOffset("offset", records))},
		{"Offsets at a time", get(table+"/offsets?at=-30m", wantOffset("offset", 0))},
		{"Records: 10 from the middle", get(table+fmt.Sprintf("/records?from=%d&to=%d", records/2, records/2+some), wantLines(some))},
		{"Records: all", get(table+"/records?from=earliest&to=latest", wantLines(records))},
		{"Merged: 10 records", get(table+fmt.Sprint("/merged?from=earliest&to=", some), wantRows(w.First(some*batchSize).Rows()))},
		{"Merged: all", get(table+"/merged?from=earliest&to=latest", wantRows(w.Rows()))},
		{"A row with its pending writes", get(table+"/rows?pending=true&key="+url.QueryEscape(w.HottestKey()), wantRows(1))},
		{"Dry run", post(table+"/update?dry_run=true", nil, wantWrites(w.Writes))},
		{"Seek", seek("latest")},
		{"", get(table+"/depth", wantDepth(0))},
		{"", seek("earliest")},
		{"Pause", post(table+"/pause", struct{}{}, nil)},
		{"", post(table+"/update", nil, wantWrites(0))},
		{"Resume", post(table+"/resume", struct{}{}, nil)},
		{"Update of 10 records", post(table+fmt.Sprint("/update?max_records=", some), nil, wantWrites(some*batchSize))},
		{"Update of the rest", post(table+"/update", nil, wantWrites(w.Writes-some*batchSize))},
		{"Past updates", get(table+"/updates", wantPastWrites(w.Writes))},
		{"Trim", post(table+"/trim", nil, nil)},
		{"", get(table+"/depth", wantOffset("low", records))},
	}
}

// offsetRoutes times each of offsetSteps on both stacks.
func offsetRoutes(ctx context.Context, l *lab) ([]report.Row, error) {
	w := l.hot(workload.Plain(), hotWrites)
	w = w.First(w.Writes / batchSize * batchSize)
	steps := offsetSteps(w)
	embedded := newContender("embedded", timeSteps(rig.Embedded, w, steps))
	kafka := newContender("Kafka", timeSteps(rig.Kafka, w, steps))
	if err := l.runInTurn(ctx, embedded, kafka); err != nil {
		return nil, err
	}
	var rows []report.Row
	for _, s := range steps {
		if s.name != "" {
			rows = append(rows, figure(s.name, s.metric(), embedded), figure(s.name, s.metric(), kafka))
		}
	}
	return rows, nil
}

func timeSteps(stack rig.Stack, w workload.Workload, steps []namedStep) trial {
	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		server, err := r.Mergeq(ctx, rig.Options{Stack: stack}, w)
		if err != nil {
			return nil, err
		}
		if err := server.Fill(ctx, w, batchSize); err != nil {
			return nil, err
		}
		times := sample{}
		for _, s := range steps {
			took, err := s.step.run(ctx, server)
			if err != nil {
				return nil, err
			}
			if s.name != "" {
				times[s.metric()] = took.Seconds()
			}
		}
		return times, w.Verify(ctx, server.Database.DB)
	}
}
