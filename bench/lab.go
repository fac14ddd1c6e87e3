package main

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

// A metric is something that a trial measures.
type metric struct {
	name string
	unit report.Unit
}

var (
	intakeRate    = metric{"intake", report.WritesPerSecond}
	updateRate    = metric{"update", report.WritesPerSecond}
	wholeRate     = metric{"whole", report.WritesPerSecond}
	medianLatency = metric{"median", report.Seconds}
	p99Latency    = metric{"p99", report.Seconds}
	elapsed       = metric{"elapsed", report.Seconds}
	peakMemory    = metric{"memory", report.Bytes}
	walPerWrite   = metric{"WAL", report.BytesEach}
	memoryPerID   = metric{"memory for ids", report.BytesEach}
)

// A sample is what one run of one contender measured.
type sample map[metric]float64

func (s sample) String() string {
	var parts []string
	for m, value := range s {
		parts = append(parts, m.name+" "+m.unit.Format(value))
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}

// A trial is one run, on a rig of its own. It fails if it leaves a wrong table.
type trial func(context.Context, *rig.Rig) (sample, error)

// A contender is one side of a comparison, with a sample from each run of its trial.
type contender struct {
	name    string
	trial   trial
	samples []sample
}

func newContender(name string, trial trial) *contender { return &contender{name: name, trial: trial} }

func (c *contender) series(m metric) report.Series {
	series := report.Series{Name: c.name, Unit: m.unit}
	for _, sample := range c.samples {
		series.Values = append(series.Values, sample[m])
	}
	return series
}

// figure returns a row that shows one contender alone.
func figure(path string, m metric, ours *contender) report.Row {
	return report.Row{Path: path, Ours: ours.series(m)}
}

// compare returns a row that sets one contender against another.
func compare(path string, m metric, ours, theirs *contender) report.Row {
	return report.Row{Path: path, Ours: ours.series(m), Theirs: theirs.series(m)}
}

// A lab runs one case.
type lab struct {
	rig      *rig.Rig // For what outlives a trial.
	runs     int
	scale    float64
	timeout  time.Duration
	profiles string
	log      *slog.Logger
}

// runInTurn alternates the contenders, so that a slow period of the machine hits them all.
func (l *lab) runInTurn(ctx context.Context, contenders ...*contender) error {
	for range l.runs {
		for _, c := range contenders {
			sample, err := l.run(ctx, c.name, c.trial)
			if err != nil {
				return err
			}
			c.samples = append(c.samples, sample)
		}
	}
	return nil
}

// warmUp runs trials and discards their samples. It warms up what outlives a trial, such as a server's caches or
// a peer's just-in-time compiler.
func (l *lab) warmUp(ctx context.Context, trials ...trial) error {
	for _, trial := range trials {
		if _, err := l.run(ctx, "warm-up", trial); err != nil {
			return err
		}
	}
	return nil
}

var punctuation = regexp.MustCompile(`\W+`)

// run runs a trial once, on a new rig and within the time limit.
func (l *lab) run(ctx context.Context, name string, trial trial) (result sample, err error) {
	config := l.rig.Config
	if l.profiles != "" {
		config.Profiles = filepath.Join(l.profiles, punctuation.ReplaceAllString(strings.ToLower(name), "-"))
	}
	ctx, cancel := context.WithTimeoutCause(ctx, l.timeout, fmt.Errorf("a run took over %s: see --timeout", l.timeout))
	defer cancel()
	runtime.GC() // Rather than in the middle of the trial, on the contender's cores.
	err = config.With(ctx, func(r *rig.Rig) (err error) {
		result, err = trial(ctx, r)
		return err
	})
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx) // The trial's own error would only say that it was cut off.
		}
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	l.log.Info(name + ": " + result.String())
	return result, nil
}

// size multiplies a count by --scale.
func (l *lab) size(full int) int { return max(1, int(float64(full)*l.scale)) }

// calls multiplies a number of calls by --scale, and leaves enough for a median.
func (l *lab) calls(full int) int { return max(3, l.size(full)) }

// limit multiplies a time limit by --scale.
func (l *lab) limit(full time.Duration) time.Duration { return time.Duration(float64(full) * l.scale) }

// hot returns a scaled number of writes whose keys follow Zipf's law, with one key for every 20 writes.
func (l *lab) hot(shape workload.Shape, writes int) workload.Workload {
	return workload.Hot(shape, l.size(writes), l.size(writes/20))
}

func (l *lab) distinct(shape workload.Shape) workload.Workload {
	return workload.Distinct(shape, l.size(distinctWrites))
}

const (
	hotWrites      = 2_000_000
	distinctWrites = 1_000_000
	batchSize      = 1_000
)

func rate(writes int, took time.Duration) float64 { return float64(writes) / took.Seconds() }

// medianSeconds returns the median seconds of many calls.
func (l *lab) medianSeconds(calls int, call func() (time.Duration, error)) (float64, error) {
	seconds := make([]float64, l.calls(calls))
	for i := range seconds {
		took, err := call()
		if err != nil {
			return 0, err
		}
		seconds[i] = took.Seconds()
	}
	return report.Median(seconds), nil
}
