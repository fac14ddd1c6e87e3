package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/test/harness"
)

type runCommand struct {
	rig.Services
	Cases    *regexp.Regexp `short:"c" default:"." help:"Run the cases whose names match."`
	Runs     int            `default:"3" help:"Runs of each contender."`
	LongRuns int            `default:"1" help:"Runs in the streams, events, ids, file and memory cases, which are slow."`
	Scale    float64        `default:"1" help:"Multiplies every size and time limit."`
	Timeout  time.Duration  `default:"5m" help:"Fail a case if one run takes longer."`
	Profiles string         `type:"path" placeholder:"DIR" help:"Save mergeq's CPU profiles under DIR/CASE/CONTENDER, or DIR/CASE/shared for servers that outlive a run."`
	Binary   string         `type:"existingfile" placeholder:"FILE" help:"Time this mergeq, rather than building one."`
}

func (c *runCommand) Validate() error {
	if c.Runs < 1 || c.LongRuns < 1 || c.Scale < 0.01 {
		return errors.New("runs must be at least 1, and the scale at least 0.01")
	}
	return nil
}

func (c *runCommand) Run(ctx context.Context, results report.File) error {
	return c.run(ctx, results, ownCases)
}

type peersCommand struct{ runCommand }

func (c *peersCommand) Run(ctx context.Context, results report.File) error {
	return c.run(ctx, results, peerCases)
}

// run goes on after a case fails, as the others' results are still wanted.
func (c *runCommand) run(ctx context.Context, results report.File, cases []benchmark) error {
	chosen := slices.DeleteFunc(slices.Clone(cases), func(b benchmark) bool { return !c.Cases.MatchString(b.name) })
	if len(chosen) == 0 {
		return fmt.Errorf("%s matches none of: %s", c.Cases, names(cases))
	}
	return rig.Config{}.With(ctx, func(r *rig.Rig) error {
		if err := c.build(ctx, r.Dir); err != nil {
			return err
		}
		var failed []benchmark
		for _, b := range chosen {
			if err := c.runCase(ctx, results, b); err != nil && ctx.Err() == nil {
				fmt.Fprintf(os.Stderr, "%s failed: %v\n", b.name, err)
				failed = append(failed, b)
			}
		}
		if len(failed) > 0 {
			return fmt.Errorf("failed: %s", names(failed))
		}
		return context.Cause(ctx)
	})
}

// build compiles mergeq into dir, unless the user has named a binary.
func (c *runCommand) build(ctx context.Context, dir string) error {
	if c.Binary != "" {
		return nil
	}
	binary, err := harness.ReleaseBuild.Compile(ctx, dir)
	if err != nil {
		return err
	}
	c.Binary = binary
	return nil
}

func (c *runCommand) runCase(ctx context.Context, results report.File, b benchmark) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	l := lab{runs: c.Runs, scale: c.Scale, timeout: c.Timeout, log: slog.With("case", b.name)}
	if b.long {
		l.runs = c.LongRuns
	}
	config := rig.Config{Services: c.Services, Engine: cmp.Or(b.engine, rig.PostgreSQL), Binary: c.Binary}
	if c.Profiles != "" {
		l.profiles = filepath.Join(c.Profiles, b.name)
		config.Profiles = filepath.Join(l.profiles, "shared")
	}
	start := time.Now()
	result := report.Result{Case: b.name, Scale: c.Scale}
	err := config.With(ctx, func(r *rig.Rig) (err error) {
		l.rig = r
		result.Rows, err = b.measure(ctx, &l)
		return err
	})
	if err != nil {
		return err
	}
	l.log.Info("done", "took", time.Since(start).Round(time.Second))
	fmt.Println(report.Table(result))
	return results.Save(result)
}

type reportCommand struct {
	Chart string `type:"path" placeholder:"FILE" help:"Also write the headline ratios as an SVG chart."`
}

func (c *reportCommand) Run(file report.File) error {
	kept, err := file.Load()
	if err != nil {
		return err
	}
	var results []report.Result
	for _, b := range slices.Concat(ownCases, peerCases) {
		if result, ok := kept[b.name]; ok {
			results = append(results, result)
		} else {
			slog.Warn("not measured yet", "case", b.name)
		}
	}
	fmt.Print(report.Table(results...))
	if c.Chart == "" {
		return nil
	}
	chart, err := report.Chart(results...)
	if err != nil {
		return err
	}
	return os.WriteFile(c.Chart, []byte(chart), 0o644)
}
