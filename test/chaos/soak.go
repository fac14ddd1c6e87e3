package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"mergeq/internal/ctxtime"
	"mergeq/test/chaos/stack"
	"mergeq/test/chaos/traffic"
)

const (
	soakSamples = 120
	// soakRetention is short, so that trimming and forgetting keys are soaked too.
	soakRetention = 2 * time.Minute
)

type soakCommand struct {
	Duration time.Duration `default:"30m" help:"How long to run."`
	Rate     int           `default:"2000" help:"Writes a second."`
}

func (c *soakCommand) Run(ctx context.Context, all *commands) error {
	return all.runOnNewStack(ctx, all.layout(), c.soak)
}

func (c *soakCommand) soak(ctx context.Context, st *stack.Stack, out io.Writer) error {
	load, err := traffic.Start(ctx, st, traffic.Options{Rate: c.Rate, Retention: soakRetention})
	if err != nil {
		return err
	}
	defer load.Stop()
	samples, err := c.sample(ctx, st.Servers, out)
	if err != nil {
		return err
	}
	var growth error
	for i := range samples {
		growth = errors.Join(growth, checkGrowth(fmt.Sprint("server ", i), samples[i], out))
	}
	verdict, err := load.Audit(ctx, int64(c.Duration.Seconds())*int64(c.Rate)/2)
	printLine(out, "%s", verdict)
	return errors.Join(growth, err)
}

// sample returns each server's usage over time.
func (c *soakCommand) sample(ctx context.Context, servers []*stack.Server, out io.Writer) ([][]stack.Usage, error) {
	samples := make([][]stack.Usage, len(servers))
	started := time.Now()
	due := started
	for range soakSamples {
		due = due.Add(c.Duration / soakSamples)
		if err := ctxtime.Sleep(ctx, time.Until(due)); err != nil {
			return nil, err
		}
		for i, server := range servers {
			browse(ctx, server)
			usage, err := server.Usage(ctx)
			if err != nil {
				return nil, fmt.Errorf("measure server %d: %w", i, err)
			}
			samples[i] = append(samples[i], usage)
			printLine(out, "%s server %d: %+v", time.Since(started).Round(time.Second), i, usage)
		}
	}
	return samples, nil
}

// browse reads as a dashboard does, and hangs up on a tail. Only what the calls leave behind matters.
func browse(ctx context.Context, server *stack.Server) {
	table := "/v1/tables/" + traffic.Tables[1]
	paths := []string{
		"/v1/depth", "/metrics", table + "/rows?limit=100", table + "/updates", table + "/records?from=latest&follow=true",
	}
	for _, path := range paths {
		ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		_, _ = server.Do(ctx, http.MethodGet, path, "")
		cancel()
	}
}

// gauges are the measures that must not grow. Each may rise by a tenth plus its slack, since connection pools and
// the heap vary even without a leak.
var gauges = []struct {
	name  string
	slack int
	read  func(stack.Usage) int
}{
	{name: "resident MiB", slack: 8, read: func(u stack.Usage) int { return u.ResidentMiB }},
	{name: "goroutines", slack: 5, read: func(u stack.Usage) int { return u.Goroutines }},
	{name: "open files", slack: 5, read: func(u stack.Usage) int { return u.Files }},
}

// checkGrowth compares the medians of the second and the last quarter. The first is for warming up.
func checkGrowth(server string, samples []stack.Usage, out io.Writer) (err error) {
	quarter := len(samples) / 4
	for _, g := range gauges {
		early := median(samples[quarter:2*quarter], g.read)
		late := median(samples[3*quarter:], g.read)
		printLine(out, "%s, %s: %d, then %d", server, g.name, early, late)
		if late > early+early/10+g.slack {
			err = errors.Join(err, fmt.Errorf("%s: %s grew from %d to %d", server, g.name, early, late))
		}
	}
	return err
}

func median(samples []stack.Usage, read func(stack.Usage) int) int {
	values := make([]int, len(samples))
	for i, sample := range samples {
		values[i] = read(sample)
	}
	slices.Sort(values)
	return values[len(values)/2]
}
