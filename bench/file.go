package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"mergeq/bench/load"
	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

func fileLoad(ctx context.Context, l *lab) ([]report.Row, error) {
	const path = "A 1 GB file of NDJSON"
	w := workload.Hot(workload.Plain(), l.size(10_000_000), l.size(100_000))
	t := newTraffic(w, batchSize, batchConnections)
	file := filepath.Join(l.rig.Dir, "writes.ndjson")
	if err := save(file, t.requests); err != nil {
		return nil, err
	}
	command := enter("embedded, mergeq write", writeCommand(t.workload, file))
	api := enter(batchPath, t.to(embeddedStack))
	err := l.inTurn(ctx, command, api)
	return []report.Row{
		compare(path, intakeRate, command, api),
		figure(path+": the command's peak memory", peakMemory, command),
	}, err
}

// save syncs the file, so that no trial shares the disk with its write-back.
func save(path string, requests []load.Request) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	for i := 0; i < len(requests) && err == nil; i++ {
		_, err = file.Write(requests[i].Body)
	}
	return errors.Join(err, file.Sync(), file.Close())
}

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
		var peak int64
		err = rig.Poll(ctx, 10*time.Millisecond, func() (bool, error) {
			now, _ := command.PeakMemory() // Fails once the command has ended.
			peak = max(peak, now)
			return command.Exited()
		})
		if err != nil {
			return nil, err
		}
		s := sample{intakeRate: rate(w.Writes, time.Since(start)), peakMemory: float64(peak)}
		_, err = server.Drain(ctx, w)
		return s, err
	}
}
