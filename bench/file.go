package main

import (
	"context"
	"os/exec"
	"path/filepath"
	"time"

	"mergeq/bench/load"
	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
	"mergeq/test/harness"
)

// fileLoad compares "mergeq write" of a large file with sending the same writes as prepared requests.
func fileLoad(ctx context.Context, l *lab) ([]report.Row, error) {
	const path = "A 1 GB file of NDJSON"
	w := workload.Hot(workload.Plain(), l.size(10_000_000), l.size(100_000))
	t := newTraffic(w, batchSize, batchConnections)
	file := filepath.Join(l.rig.Dir, "writes.ndjson")
	if err := rig.Save(file, load.Bodies(t.requests)...); err != nil {
		return nil, err
	}
	command := newContender("embedded, mergeq write", writeCommand(t.workload, file))
	api := newContender(batchPath, t.trial(embeddedStack))
	if err := l.runInTurn(ctx, command, api); err != nil {
		return nil, err
	}
	return []report.Row{
		compare(path, intakeRate, command, api),
		figure(path+": the command's peak memory", peakMemory, command),
	}, nil
}

// writeCommand returns the trial in which "mergeq write" uploads a file that holds the workload.
func writeCommand(w workload.Workload, file string) trial {
	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		server, err := r.Mergeq(ctx, rig.Options{Stack: rig.Embedded}, w)
		if err != nil {
			return nil, err
		}
		start := time.Now()
		command, err := r.Start(exec.CommandContext(ctx, r.Binary, "write", "--server", server.URL, w.Table, file))
		if err != nil {
			return nil, err
		}
		peak, err := watchMemory(command)
		if err != nil {
			return nil, err
		}
		took := time.Since(start)
		if _, err := server.Drain(ctx, w); err != nil {
			return nil, err
		}
		return sample{intakeRate: rate(w.Writes, took), peakMemory: float64(peak)}, nil
	}
}

// watchMemory waits until a process has ended, and returns the last peak of its memory that could be read.
func watchMemory(process *harness.Process) (peak uint64, err error) {
	for process.Alive() {
		usage, _ := process.Usage() // It fails only if the process has just ended.
		peak = max(peak, usage.PeakResident)
		time.Sleep(10 * time.Millisecond)
	}
	return peak, process.Wait()
}
