package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"mergeq/test/chaos/stack"
	"mergeq/test/chaos/traffic"
)

type runCommand struct {
	Seed   uint64        `default:"1" help:"Fixes the order of the faults and their victims, but not the timing."`
	Faults int           `default:"200" help:"How many faults to inject."`
	Writes int64         `default:"10000000" help:"How many writes must be acknowledged."`
	Rate   int           `default:"20000" help:"Most writes a second."`
	Limit  time.Duration `default:"1h" help:"When to stop short. The run is then audited, and fails."`
}

func (c *runCommand) Run(ctx context.Context, all *commands) error {
	layout := all.layout()
	layout.Tmpfs = layout == stack.Embedded
	err := all.runOnNewStack(ctx, layout, c.withEveryFault)
	if errors.Is(err, stack.ErrNoMount) {
		fmt.Printf("a full disk is NOT tested: %v\n", stack.ErrNoMount)
		return all.runOnNewStack(ctx, all.layout(), c.withEveryFault)
	}
	return err
}

func (c *runCommand) withEveryFault(ctx context.Context, st *stack.Stack, out io.Writer) error {
	return c.run(ctx, st, faultsFor(st), out)
}

func (c *runCommand) run(ctx context.Context, st *stack.Stack, faults []fault, out io.Writer) error {
	load, err := traffic.Start(ctx, st, traffic.Options{Seed: c.Seed, Rate: c.Rate, Retention: 24 * time.Hour})
	if err != nil {
		return err
	}
	defer load.Stop()
	s := &testbed{Stack: st, traffic: load, random: rand.New(rand.NewPCG(c.Seed, 0))}
	started := time.Now()
	times := timings{}
	err = c.injectAll(ctx, s, schedule(faults, c.Faults, s.random), times, out)
	times.print(out)
	if err != nil && !errors.Is(err, errOutOfTime) {
		return err
	}
	took := time.Since(started).Round(time.Second)
	printLine(out, "seed %d ran for %s; updates reported %d duplicates", c.Seed, took, load.Duplicates.Load())
	verdict, auditErr := load.Audit(ctx, c.Writes)
	printLine(out, "%s", verdict)
	printLine(out, "the tables of the events were compared in %d snapshots", load.Comparisons.Load())
	return errors.Join(err, auditErr)
}

var errOutOfTime = errors.New("the run reached its time limit")

// injectAll spreads the faults over the writes.
func (c *runCommand) injectAll(ctx context.Context, s *testbed, faults []fault, times timings, out io.Writer) error {
	// The limit ends only the waits between faults, so that the stack is whole for the audit.
	limited, cancel := context.WithTimeoutCause(ctx, c.Limit, errOutOfTime)
	defer cancel()
	// awaitShare waits for the share of the writes that comes before fault i.
	awaitShare := func(i int) error {
		err := s.traffic.AwaitWrites(limited, c.Writes*int64(i+1)/int64(len(faults)+1))
		return errors.Join(err, context.Cause(limited))
	}
	for i, f := range faults {
		if err := awaitShare(i); err != nil {
			return err
		}
		started := time.Now()
		if err := s.injectAndRecover(ctx, f); err != nil {
			return fmt.Errorf("fault %d, %s: %w", i+1, f.name, err)
		}
		took := time.Since(started).Round(100 * time.Millisecond)
		times[f.name] = append(times[f.name], took)
		printLine(out, "%s %3d  %-34s %6s %9d writes", started.Format(time.TimeOnly), i+1, f.name, took, s.traffic.Acknowledged.Load())
	}
	return awaitShare(len(faults))
}

// timings hold, for each kind of fault, the times from its start until full service.
type timings map[string][]time.Duration

func (t timings) print(out io.Writer) {
	for _, name := range slices.Sorted(maps.Keys(t)) {
		all := slices.Sorted(slices.Values(t[name]))
		printLine(out, "%-34s %3d times, median %6s, longest %6s", name, len(all), all[len(all)/2], all[len(all)-1])
	}
}

// injectAndRecover injects a fault and waits for full service. It starts dead processes again, as a supervisor
// would, and repairs nothing else.
func (s *testbed) injectAndRecover(ctx context.Context, f fault) error {
	if err := f.inject(ctx, s); err != nil {
		return err
	}
	if err := s.Revive(ctx); err != nil {
		return err
	}
	return s.traffic.AwaitService(ctx)
}
