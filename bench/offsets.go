package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

// A stop on the tour is timed under its name. One without a name only checks, or sets up the next.
type stop struct {
	name string
	step step
}

func (s stop) metric() metric { return metric{s.name, report.Seconds} }

// tour visits every offset route, and ends with the backlog applied and trimmed.
func tour(w workload.Workload) []stop {
	records := w.Writes / batchSize
	some := min(10, records/2)
	get := func(path string, check check) step {
		return step{http.MethodGet, "/v1/tables/" + w.Table + path, nil, check}
	}
	post := func(path string, body any, check check) step {
		return step{http.MethodPost, "/v1/tables/" + w.Table + path, body, check}
	}
	seek := func(to string) step { return post("/seek", map[string]any{"to": to, "force": true}, nil) }
	return []stop{
		{"Offsets at the end", get("/offsets?at=latest", at("offset", records))},
		{"Offsets at a time", get("/offsets?at=-30m", at("offset", 0))},
		{"Records: 10 from the middle", get(fmt.Sprintf("/records?from=%d&to=%d", records/2, records/2+some), lines(some))},
		{"Records: all", get("/records?from=earliest&to=latest", lines(records))},
		{"Merged: 10 records", get(fmt.Sprint("/merged?from=earliest&to=", some), holds(w.First(some*batchSize).Rows()))},
		{"Merged: all", get("/merged?from=earliest&to=latest", holds(w.Rows()))},
		{"A row with its pending writes", get("/rows?pending=true&key="+url.QueryEscape(w.HottestKey()), holds(1))},
		{"Dry run", post("/update?dry_run=true", nil, wrote(w.Writes))},
		{"Seek", seek("latest")},
		{"", get("/depth", queued(0))},
		{"", seek("earliest")},
		{"Pause", post("/pause", struct{}{}, nil)},
		{"", post("/update", nil, wrote(0))},
		{"Resume", post("/resume", struct{}{}, nil)},
		{"Update of 10 records", post(fmt.Sprint("/update?max_records=", some), nil, wrote(some*batchSize))},
		{"Update of the rest", post("/update", nil, wrote(w.Writes-some*batchSize))},
		{"Past updates", get("/updates", recalls(w.Writes))},
		{"Trim", post("/trim", nil, nil)},
		{"", get("/depth", at("low", records))},
	}
}

func offsetRoutes(ctx context.Context, l *lab) ([]report.Row, error) {
	w := l.hot(workload.Plain(), hotWrites)
	w = w.First(w.Writes / batchSize * batchSize)
	stops := tour(w)
	embedded, kafka := enter("embedded", travel(rig.Embedded, w, stops)), enter("Kafka", travel(rig.Kafka, w, stops))
	err := l.inTurn(ctx, embedded, kafka)
	var rows []report.Row
	for _, s := range stops {
		if s.name != "" {
			rows = append(rows, figure(s.name, s.metric(), embedded), figure(s.name, s.metric(), kafka))
		}
	}
	return rows, err
}

func travel(stack rig.Stack, w workload.Workload, stops []stop) trial {
	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		server, err := r.Mergeq(ctx, rig.Options{Stack: stack}, w)
		if err != nil {
			return nil, err
		}
		if err := server.Fill(ctx, w, batchSize); err != nil {
			return nil, err
		}
		times := sample{}
		for _, s := range stops {
			took, err := s.step.take(ctx, server)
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
