package rig

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"mergeq/bench/load"
	"mergeq/bench/workload"
)

// Requests returns the workload as requests of size writes, for a plan whose
// URL is that of the tables.
func Requests(w workload.Workload, size int) []load.Request {
	var requests []load.Request
	path := "/" + w.Table + "/writes"
	for _, body := range w.Batches(size) {
		requests = append(requests, load.Request{Path: path, Body: body})
	}
	return requests
}

// Plan returns a plan that sends writes to the server.
func (s *Server) Plan(connections int) load.Plan {
	plan := load.Plan{URL: s.URL + "/v1/tables", Connections: connections}
	if s.Token != "" {
		plan.Header = "Authorization: Bearer " + s.Token + "\r\n"
	}
	return plan
}

// Fill queues the workload in order, size writes to a record.
func (s *Server) Fill(ctx context.Context, w workload.Workload, size int) error {
	_, err := s.Plan(1).Run(ctx, Requests(w, size))
	return err
}

// An Update is the part of mergeq's report that the harness checks.
type Update struct {
	Table    string
	Writes   int
	Rejected int
	Complete bool
}

// Drain times the update of the workloads' tables, and then verifies them.
func (s *Server) Drain(ctx context.Context, tables ...workload.Workload) (time.Duration, error) {
	updates, took, err := s.update(ctx, tables)
	if err != nil {
		return 0, err
	}
	for _, w := range tables {
		if update, bad := updates[w.Table], w.Bad(); !update.Complete || update.Rejected != bad {
			return 0, fmt.Errorf("want a complete update of %s with %d rejects, got %+v", w.Table, bad, update)
		}
		if err := w.Verify(ctx, s.Database.DB); err != nil {
			return 0, err
		}
	}
	return took, nil
}

func (s *Server) update(ctx context.Context, tables []workload.Workload) (map[string]Update, time.Duration, error) {
	var reply struct {
		Update
		Updates []Update
	}
	path := "/v1/update"
	if len(tables) == 1 {
		path = "/v1/tables/" + tables[0].Table + "/update"
	}
	took, err := s.Decode(ctx, http.MethodPost, path, &reply)
	updates := map[string]Update{reply.Table: reply.Update}
	for _, update := range reply.Updates {
		updates[update.Table] = update
	}
	return updates, took, err
}

func (s *Server) declare(ctx context.Context, tables ...workload.Workload) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, w := range tables {
		group.Go(func() error {
			_, err := s.Call(ctx, http.MethodPut, "/v1/tables/"+w.Table, w.Definition())
			return err
		})
	}
	return group.Wait()
}

// warmUp opens the server's connections, by way of a table that it then withdraws.
func (s *Server) warmUp(ctx context.Context) error {
	w := workload.Distinct(workload.Plain(), 100)
	w.Table = Name()
	if err := s.declare(ctx, w); err != nil {
		return err
	}
	if err := s.Fill(ctx, w, w.Writes); err != nil {
		return err
	}
	if _, err := s.Drain(ctx, w); err != nil {
		return err
	}
	_, err := s.Call(ctx, http.MethodDelete, "/v1/tables/"+w.Table, nil)
	return err
}
