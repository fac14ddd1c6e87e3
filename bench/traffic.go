package main

import (
	"context"
	"time"

	"mergeq/bench/load"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

// An endpoint takes writes over HTTP.
type endpoint struct {
	plan load.Plan
	// settle applies the writes that were sent, verifies the table, and returns how long applying them took.
	// That is zero for an endpoint that commits each write as it arrives.
	settle func(sent workload.Workload) (time.Duration, error)
}

// An opener starts an endpoint for the workload's table.
type opener func(context.Context, *rig.Rig, workload.Workload) (endpoint, error)

func mergeq(options rig.Options) opener {
	return func(ctx context.Context, r *rig.Rig, w workload.Workload) (endpoint, error) {
		server, err := r.Mergeq(ctx, options, w)
		if err != nil {
			return endpoint{}, err
		}
		return endpoint{
			plan:   server.Plan(1),
			settle: func(sent workload.Workload) (time.Duration, error) { return server.Drain(ctx, sent) },
		}, nil
	}
}

var (
	embeddedStack = mergeq(rig.Options{Stack: rig.Embedded})
	kafkaStack    = mergeq(rig.Options{Stack: rig.Kafka})
)

// traffic is a workload as requests. Every contender gets the same ones in the
// same order, and a slow one gets as far as the limit lets it.
type traffic struct {
	workload          workload.Workload
	requests          []load.Request
	size, connections int
	warmUp, limit     time.Duration
}

// newTraffic puts size writes in a request.
func newTraffic(w workload.Workload, size, connections int) traffic {
	w.Racing = connections > 1
	return traffic{workload: w, requests: rig.Requests(w, size), size: size, connections: connections}
}

// lasting limits the measured time, and adds a warm-up that is a fifth as long.
func (t traffic) lasting(limit time.Duration) traffic {
	t.warmUp = limit / 5
	t.limit = limit
	return t
}

// trial returns the trial that sends the traffic to a new endpoint.
func (t traffic) trial(open opener) trial {
	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		endpoint, err := open(ctx, r, t.workload)
		if err != nil {
			return nil, err
		}
		warm, result, err := t.send(ctx, endpoint.plan)
		if err != nil {
			return nil, err
		}
		sent := t.workload.First((warm + result.Sent) * t.size)
		settling, err := endpoint.settle(sent)
		if err != nil {
			return nil, err
		}
		measured := sent.Writes - warm*t.size
		s := sample{
			intakeRate:    rate(measured, result.Elapsed),
			medianLatency: result.Median.Seconds(),
			p99Latency:    result.P99.Seconds(),
		}
		if warm == 0 {
			s[wholeRate] = rate(measured, result.Elapsed+settling)
		}
		if settling > 0 {
			s[updateRate] = rate(sent.Writes, settling)
		}
		return s, nil
	}
}

// send returns the number of requests spent on warming up, and the result of the rest.
func (t traffic) send(ctx context.Context, plan load.Plan) (warm int, result load.Result, err error) {
	plan.Connections = t.connections
	if t.warmUp > 0 {
		plan.Limit = t.warmUp
		warmUp, err := plan.Run(ctx, t.requests[:len(t.requests)/5])
		if err != nil {
			return 0, load.Result{}, err
		}
		warm = warmUp.Sent
	}
	plan.Limit = t.limit
	result, err = plan.Run(ctx, t.requests[warm:])
	return warm, result, err
}
