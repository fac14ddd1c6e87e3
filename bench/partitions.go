package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
	"mergeq/test/harness"
)

// partitionedUpdates shows what more partitions add to an update, and what a second server adds to automatic ones.
func partitionedUpdates(ctx context.Context, l *lab) ([]report.Row, error) {
	// With rules that overwrite, the final table is the same whether it began empty or full.
	distinct := partitioned(workload.Distinct(workload.Overwriting(), l.size(distinctWrites/5)))
	hot := partitioned(l.hot(workload.Plain(), hotWrites/2))
	var full []backlog
	for _, b := range distinct {
		b.full = true
		full = append(full, b)
	}
	most := distinct[len(distinct)-1]

	var rows []report.Row
	for _, group := range []struct {
		path       string
		contenders []*contender
	}{
		{emptyPath, byPartitions(distinct)},
		{fullPath, byPartitions(full)},
		{hotPath, byPartitions(hot)},
		{"Automatic updates, distinct, empty table, 4 partitions", []*contender{
			newContender("Kafka, one server", most.autoUpdate(1)),
			newContender("Kafka, two servers", most.autoUpdate(2)),
		}},
	} {
		if err := l.runInTurn(ctx, group.contenders...); err != nil {
			return nil, err
		}
		for _, c := range group.contenders[1:] {
			rows = append(rows, compare(group.path, updateRate, c, group.contenders[0]))
		}
	}
	return rows, nil
}

// partitioned returns the same writes on 1, 2 and 4 partitions.
func partitioned(w workload.Workload) (backlogs []backlog) {
	for _, partitions := range []int{1, 2, 4} {
		w.Partitions = partitions
		backlogs = append(backlogs, backlog{Workload: w, size: batchSize})
	}
	return backlogs
}

func byPartitions(backlogs []backlog) (contenders []*contender) {
	for _, b := range backlogs {
		contenders = append(contenders, newContender(fmt.Sprint("Kafka, partitions: ", b.Partitions), b.update))
	}
	return contenders
}

// autoUpdate returns the trial in which some servers drain the backlog by themselves. The table is paused until they
// all know it, and the time runs from resuming it until its depth is zero.
func (b *backlog) autoUpdate(servers int) trial {
	table := "/v1/tables/" + b.Table
	definition := b.Definition()
	definition["auto_update"] = map[string]any{"every": "100ms"}

	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		server, err := b.server(ctx, r)
		if err != nil {
			return nil, err
		}
		if _, err := server.Call(ctx, http.MethodPost, table+"/pause", struct{}{}); err != nil {
			return nil, err
		}
		if _, err := server.Call(ctx, http.MethodPut, table, definition); err != nil {
			return nil, err
		}
		for range servers - 1 {
			if err := r.Join(ctx, server); err != nil {
				return nil, err
			}
		}
		start := time.Now()
		if _, err := server.Call(ctx, http.MethodPost, table+"/resume", struct{}{}); err != nil {
			return nil, err
		}
		err = harness.Poll(ctx, 25*time.Millisecond, func() (bool, error) {
			reply, err := server.Call(ctx, http.MethodGet, table+"/depth", nil)
			// A depth that is unknown is null, which Int would take for 0.
			return reply.Get("depth").Raw == "0", err
		})
		if err != nil {
			return nil, err
		}
		took := time.Since(start)
		return sample{updateRate: rate(b.Writes, took)}, b.Verify(ctx, server.Database.DB)
	}
}
