package main

import (
	"context"
	"fmt"

	"mergeq/bench/load"
	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

// A variant is a kind of traffic that mergeq was not tuned on.
type variant struct {
	name   string
	shape  workload.Shape
	tables int  // Zero is one.
	single bool // One write a request.
	keyed  bool // With idempotency keys.
	// The least ratios to the plain shape that are wanted on Kafka. Zero is no target.
	intakeTarget, updateTarget float64
}

// The first of each family is what the others are compared with.
var families = [][]variant{
	{
		{name: "plain", shape: workload.Plain()},
		{name: "40 columns", shape: workload.Wide(40)},
		{name: "composite key", shape: workload.Composite()},
		{name: "JSON rules", shape: workload.Documents(), updateTarget: 0.5},
		{name: "sparse writes", shape: workload.Sparse()},
		{name: "8 partitions", shape: workload.Plain().Partitioned(8), intakeTarget: 0.7},
		{name: "200 tables", shape: workload.Plain(), tables: 200, updateTarget: 0.5},
	},
	{
		{name: "single writes", shape: workload.Plain(), single: true},
		{name: "single writes with idempotency keys", shape: workload.Plain(), single: true, keyed: true},
	},
}

// shapes compares the intake and update of each variant with those of the first in its family.
func shapes(stack rig.Stack) measure {
	return func(ctx context.Context, l *lab) (rows []report.Row, err error) {
		for _, family := range families {
			var contenders []*contender
			for _, v := range family {
				contenders = append(contenders, newContender(fmt.Sprintf("%s, %s", stack, v.name), v.trial(l, stack)))
			}
			if err := l.runInTurn(ctx, contenders...); err != nil {
				return nil, err
			}
			for i := 1; i < len(family); i++ {
				rows = append(rows, family[i].rows(stack, contenders[i], contenders[0])...)
			}
		}
		return rows, nil
	}
}

func (v variant) rows(stack rig.Stack, ours, plain *contender) []report.Row {
	intake := compare("Intake", intakeRate, ours, plain)
	update := compare("Update", updateRate, ours, plain)
	if stack == rig.Kafka && v.intakeTarget > 0 {
		intake = intake.AtLeast(v.intakeTarget)
	}
	if stack == rig.Kafka && v.updateTarget > 0 {
		update = update.AtLeast(v.updateTarget)
	}
	return []report.Row{intake, update}
}

func (v variant) trial(l *lab, stack rig.Stack) trial {
	writes := 200_000
	size := batchSize
	connections := batchConnections
	if v.single {
		writes = 20_000
		size = 1
		connections = 256
	}
	tables := v.workloads(l, writes)
	requests := v.requests(tables, size)
	writes = len(tables) * tables[0].Writes

	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		server, err := r.Mergeq(ctx, rig.Options{Stack: stack}, tables...)
		if err != nil {
			return nil, err
		}
		intake, err := server.Plan(connections).Run(ctx, requests)
		if err != nil {
			return nil, err
		}
		update, err := server.Drain(ctx, tables...)
		if err != nil {
			return nil, err
		}
		return sample{intakeRate: rate(writes, intake.Elapsed), updateRate: rate(writes, update)}, nil
	}
}

// workloads shares the writes and their keys among the tables.
func (v variant) workloads(l *lab, writes int) []workload.Workload {
	count := max(1, v.tables)
	w := l.hot(v.shape, writes/count)
	w.Racing = true
	return w.Copies(count)
}

func (v variant) requests(tables []workload.Workload, size int) (requests []load.Request) {
	for _, w := range tables {
		requests = append(requests, rig.Requests(w, size)...)
	}
	if v.keyed {
		for i := range requests {
			requests[i].Header = "Idempotency-Key: " + rig.IdempotencyKey(i) + "\r\n"
		}
	}
	return requests
}
