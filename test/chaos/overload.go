package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"mergeq/client"
	"mergeq/test/chaos/stack"
)

const (
	flooded counter = "flooded"
	// floodWrites make a body of 15 MiB.
	floodWrites = 15 << 20 / len(`{"key":0,"n":1}`+"\n")
)

type overloadCommand struct {
	Clients    int           `default:"200" help:"Clients that send at once."`
	Rounds     int           `default:"5" help:"Bodies of 15 MiB that each client sends."`
	MaxMemory  int           `default:"1024" placeholder:"MIB" help:"Most resident memory that the server may use."`
	MaxRefusal time.Duration `default:"10s" help:"Longest that a refusal may take."`
}

func (c *overloadCommand) Run(ctx context.Context, all *commands) error {
	return all.runOnNewStack(ctx, all.layout(), func(ctx context.Context, st *stack.Stack, out io.Writer) error {
		if err := c.overload(ctx, st, out); err != nil {
			return err
		}
		return c.sendHeavyInputs(ctx, st, out)
	})
}

func (c *overloadCommand) overload(ctx context.Context, st *stack.Stack, out io.Writer) error {
	if err := flooded.declare(ctx, st); err != nil {
		return err
	}
	server := st.Servers[0]
	f := c.flood(ctx, server.Client())
	usage, err := server.Usage(ctx)
	printLine(out, "%d accepted, %d refused (the slowest in %s), %d unknown; peak resident memory %d MiB",
		f.accepted, f.refused, f.slowestRefusal.Round(time.Millisecond), f.unknown, usage.PeakMiB)
	if f.unknown > 0 {
		printLine(out, "the last unknown: %v", f.lastUnknown)
	}
	switch {
	case err != nil || f.err != nil:
		return errors.Join(err, f.err)
	case f.refused == 0:
		return errors.New("nothing was refused, so the server was not overloaded: add clients")
	case f.slowestRefusal > c.MaxRefusal:
		return fmt.Errorf("a refusal took longer than %s", c.MaxRefusal)
	case usage.PeakMiB > c.MaxMemory:
		return fmt.Errorf("the server used more than %d MiB", c.MaxMemory)
	}
	return f.checkAftermath(ctx, server.Client())
}

// A flood counts requests by their answers. mu guards it while the clients run.
type flood struct {
	mu                         sync.Mutex
	accepted, refused, unknown int
	slowestRefusal             time.Duration
	err, lastUnknown           error
}

func (c *overloadCommand) flood(ctx context.Context, api *client.Client) *flood {
	f := &flood{}
	body := increments(1, floodWrites)
	var clients sync.WaitGroup
	for range c.Clients {
		clients.Go(func() {
			for range c.Rounds {
				started := time.Now()
				err := flooded.write(ctx, api, body)
				f.count(err, time.Since(started))
			}
		})
	}
	clients.Wait()
	return f
}

func (f *flood) count(err error, took time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	problem, answered := stack.AsProblem(err)
	switch {
	case err == nil:
		f.accepted++
	case answered && problem.Status != http.StatusTooManyRequests && problem.Status != http.StatusServiceUnavailable:
		f.err = fmt.Errorf("%d %s: %w", problem.Status, problem.Code, problem)
	case answered && stack.QueuedNothing(problem):
		f.refused++
		f.slowestRefusal = max(f.slowestRefusal, took)
	default:
		f.unknown++
		f.lastUnknown = err
	}
}

// checkAftermath requires the server to take a large body again, and to have kept just what it took.
func (f *flood) checkAftermath(ctx context.Context, api *client.Client) error {
	if err := flooded.write(ctx, api, increments(1, floodWrites)); err != nil {
		return fmt.Errorf("write after the flood: %w", err)
	}
	if _, err := flooded.update(ctx, api); err != nil {
		return err
	}
	sums, err := flooded.sums(ctx, api)
	if err != nil {
		return err
	}
	least := (f.accepted + 1) * floodWrites
	most := least + f.unknown*floodWrites
	if len(sums) != 1 || sums[0] < least || sums[0] > most || sums[0]%floodWrites != 0 {
		return fmt.Errorf("the sums are %v, and not one multiple of %d from %d to %d", sums, floodWrites, least, most)
	}
	return nil
}
