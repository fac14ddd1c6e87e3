package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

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
	return all.conduct(ctx, all.layout(), func(ctx context.Context, on *stack.Stack, out io.Writer) error {
		if err := c.overload(ctx, on, out); err != nil {
			return err
		}
		return c.sendHeavyInputs(ctx, on, out)
	})
}

func (c *overloadCommand) overload(ctx context.Context, on *stack.Stack, out io.Writer) error {
	if err := flooded.declare(ctx, on); err != nil {
		return err
	}
	server := on.Servers[0]
	f := c.flood(ctx, server.API)
	usage, err := server.Usage(ctx)
	say(out, "%d accepted, %d refused (the slowest in %s), %d unknown; peak resident memory %d MiB",
		f.accepted, f.refused, f.slowestRefusal.Round(time.Millisecond), f.unknown, usage.PeakMiB)
	if f.unknown > 0 {
		say(out, "the last unknown: %v", f.lastUnknown)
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
	return f.checkAftermath(ctx, server.API)
}

// A flood counts requests by their answers.
type flood struct {
	mu                         sync.Mutex
	accepted, refused, unknown int
	slowestRefusal             time.Duration
	err, lastUnknown           error
}

func (c *overloadCommand) flood(ctx context.Context, api stack.API) *flood {
	f, body := &flood{}, increments(1, floodWrites)
	var clients sync.WaitGroup
	for range c.Clients {
		clients.Go(func() {
			for range c.Rounds {
				started := time.Now()
				_, err := api.Write(ctx, string(flooded), "", body)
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
	switch problem, answered := errors.AsType[*stack.Problem](err); {
	case err == nil:
		f.accepted++
	case answered && problem.Status != 429 && problem.Status != 503:
		f.err = problem
	case answered && problem.Refusal():
		f.refused, f.slowestRefusal = f.refused+1, max(f.slowestRefusal, took)
	default:
		f.unknown, f.lastUnknown = f.unknown+1, err
	}
}

// checkAftermath requires the server to take a large body again, and to have kept just what it took.
func (f *flood) checkAftermath(ctx context.Context, api stack.API) error {
	if _, err := api.Write(ctx, string(flooded), "", increments(1, floodWrites)); err != nil {
		return fmt.Errorf("write after the flood: %w", err)
	}
	if _, err := api.Update(ctx, string(flooded)); err != nil {
		return err
	}
	sums, err := flooded.sums(ctx, api)
	if err != nil {
		return err
	}
	least, most := (f.accepted+1)*floodWrites, (f.accepted+1+f.unknown)*floodWrites
	if len(sums) != 1 || sums[0] < least || sums[0] > most || sums[0]%floodWrites != 0 {
		return fmt.Errorf("the sums are %v, and not one multiple of %d from %d to %d", sums, floodWrites, least, most)
	}
	return nil
}
