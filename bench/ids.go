package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"mergeq/bench/load"
	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

const (
	idsRemembered = 50_000_000
	// The ids are loaded in requests of idsPerRequest, with an update and a trim after each idsPerRound.
	idsPerRequest = 100_000
	idsPerRound   = 2_000_000
)

// rememberedIDs compares an update that checks an id on every write with one that gets the same writes, and ignores
// their ids. Loading the ids is slow, so both servers last for all the runs.
func rememberedIDs(ctx context.Context, l *lab) ([]report.Row, error) {
	w := l.hot(workload.Plain(), hotWrites)
	checking, err := startIDServer(ctx, l.rig, w, true)
	if err != nil {
		return nil, err
	}
	ignoring, err := startIDServer(ctx, l.rig, w, false)
	if err != nil {
		return nil, err
	}
	if err := checking.remember(ctx, l.size(idsRemembered)); err != nil {
		return nil, err
	}
	without := newContender("no ids", ignoring.update)
	with := newContender(fmt.Sprintf("Kafka, %g million ids remembered", float64(checking.ids)/1e6),
		func(ctx context.Context, r *rig.Rig) (sample, error) {
			result, err := checking.update(ctx, r)
			if err != nil {
				return nil, err
			}
			result[memoryPerID], err = checking.heapPerID(ctx, ignoring)
			return result, err
		})
	// Loading the ids has warmed one server up, and the other must not run cold against it.
	if err := l.warmUp(ctx, ignoring.update, checking.update); err != nil {
		return nil, err
	}
	// The server without ids goes first, so that both have done the same work when their heaps are compared.
	if err := l.runInTurn(ctx, without, with); err != nil {
		return nil, err
	}
	if err := checking.checkOldestIDs(ctx, min(idsPerRequest, l.size(idsRemembered))); err != nil {
		return nil, err
	}
	return []report.Row{
		compare(hotPath, updateRate, with, without).AtLeast(0.5),
		figure("WAL for a write with an id", walPerWrite, with).AtMost(100),
		figure("Memory for a remembered id", memoryPerID, with).AtMost(4),
	}, nil
}

// An idServer has one table, whose writes all carry an id.
type idServer struct {
	*rig.Server
	workload workload.Workload
	// ids counts those that it was sent.
	ids int
}

func startIDServer(ctx context.Context, r *rig.Rig, w workload.Workload, checkIDs bool) (*idServer, error) {
	server, err := r.Mergeq(ctx, rig.Options{Stack: rig.Kafka, Heap: true}, w)
	if err != nil {
		return nil, err
	}
	s := &idServer{Server: server, workload: w}
	definition := w.Definition()
	definition["unknown_fields"] = "ignore"
	if checkIDs {
		definition["id"] = "id"
	}
	_, err = s.Call(ctx, http.MethodPut, s.path(""), definition)
	return s, err
}

func (s *idServer) path(route string) string { return "/v1/tables/" + s.workload.Table + route }

// remember gives the server ids by the cheapest real writes, which all go to one row. It stores only their hashes, so
// numbers serve as well as UUIDs.
func (s *idServer) remember(ctx context.Context, count int) error {
	for s.ids < count {
		end := min(s.ids+idsPerRound, count)
		if err := s.sendNumbered(ctx, s.ids, end, 0); err != nil {
			return err
		}
		s.ids = end
	}
	return nil
}

// checkOldestIDs fails unless the first ids that were loaded still make duplicates.
func (s *idServer) checkOldestIDs(ctx context.Context, count int) error {
	return s.sendNumbered(ctx, 0, count, count)
}

// sendNumbered queues, applies and trims the writes with ids in a range, and checks that the update read them
// all and found so many duplicates.
func (s *idServer) sendNumbered(ctx context.Context, from, to, duplicates int) error {
	var requests []load.Request
	for first := from; first < to; first += idsPerRequest {
		var body []byte
		for id := first; id < min(first+idsPerRequest, to); id++ {
			body = strconv.AppendInt(append(body, `{"page":"/","id":`...), int64(id), 10)
			body = append(body, "}\n"...)
		}
		requests = append(requests, load.Request{Path: "/" + s.workload.Table + "/writes", Body: body})
	}
	if _, err := s.Plan(2).Run(ctx, requests); err != nil {
		return err
	}
	check := wantAll(wantWrites(to-from), wantDuplicates(duplicates))
	if _, err := post(s.path("/update"), nil, check).run(ctx, s.Server); err != nil {
		return err
	}
	_, err := post(s.path("/trim"), nil, nil).run(ctx, s.Server)
	return err
}

// update is a trial: the workload, with ids that are all new, into the emptied table.
func (s *idServer) update(ctx context.Context, _ *rig.Rig) (sample, error) {
	if _, err := s.Database.ExecContext(ctx, "TRUNCATE "+s.workload.Table); err != nil {
		return nil, err
	}
	requests := rig.Requests(s.workload, batchSize)
	for i := range requests {
		requests[i].Body = s.addIDs(requests[i].Body)
	}
	if _, err := s.Plan(1).Run(ctx, requests); err != nil {
		return nil, err
	}
	var took time.Duration
	wal, err := s.Database.CountWAL(ctx, func() (err error) {
		took, err = s.Drain(ctx, s.workload)
		return err
	})
	if err != nil {
		return nil, err
	}
	return sample{updateRate: rate(s.workload.Writes, took), walPerWrite: wal / float64(s.workload.Writes)}, nil
}

func (s *idServer) addIDs(writes []byte) (body []byte) {
	for line := range bytes.Lines(writes) {
		body = fmt.Appendf(body, `{"id":"%s",%s`, workload.RandomID(s.ids), line[1:])
		s.ids++
	}
	return body
}

// heapPerID divides among the ids what the server's heap holds beyond that of another, which keeps none.
func (s *idServer) heapPerID(ctx context.Context, other *idServer) (float64, error) {
	ours, err := s.LiveHeap(ctx)
	if err != nil {
		return 0, err
	}
	theirs, err := other.LiveHeap(ctx)
	return (ours - theirs) / float64(s.ids), err
}
