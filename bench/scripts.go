package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"mergeq/bench/report"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
	"mergeq/test/harness"
)

//go:embed scripts/write.*
var scripts embed.FS

// scriptClients compares the Python and TypeScript clients with only encoding their writes, which no client can avoid.
func scriptClients(ctx context.Context, l *lab) ([]report.Row, error) {
	python, pythonErr := harness.PythonClient(ctx)
	node, nodeErr := harness.TypeScriptClient(ctx)
	if err := errors.Join(pythonErr, nodeErr); err != nil {
		return nil, err
	}
	w := l.hot(workload.Plain(), hotWrites/2)
	dir := l.rig.Dir
	file := filepath.Join(dir, "writes.ndjson")
	if err := errors.Join(
		os.CopyFS(dir, scripts),
		os.Symlink(filepath.Join(node, "node_modules"), filepath.Join(dir, "node_modules")),
		rig.Save(file, rig.Requests(w, w.Writes)[0].Body),
	); err != nil {
		return nil, err
	}

	var rows []report.Row
	for _, s := range []script{
		{"Python", w, []string{python, filepath.Join(dir, "scripts", "write.py"), file}},
		{"TypeScript", w, []string{"node", filepath.Join(dir, "scripts", "write.mjs"), file}},
	} {
		embedded := newContender(s.language+" client, embedded", s.sending(rig.Embedded))
		kafka := newContender(s.language+" client, Kafka", s.sending(rig.Kafka))
		encoding := newContender("only encoding", s.encoding)
		if err := l.runInTurn(ctx, embedded, encoding, kafka); err != nil {
			return nil, err
		}
		const path = "One write a call, until all are durable"
		rows = append(rows,
			compare(path, intakeRate, embedded, encoding).AtLeast(0.5),
			compare(path, intakeRate, kafka, encoding).AtLeast(0.5),
		)
	}
	return rows, nil
}

// A script times the writes of a file, after it has spent the first fifth of them on warming up.
type script struct {
	language string
	workload workload.Workload
	command  []string
}

func (s script) encoding(ctx context.Context, _ *rig.Rig) (sample, error) { return s.run(ctx) }

func (s script) sending(stack rig.Stack) trial {
	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		server, err := r.Mergeq(ctx, rig.Options{Stack: stack}, s.workload)
		if err != nil {
			return nil, err
		}
		measured, err := s.run(ctx, server.URL, s.workload.Table)
		if err != nil {
			return nil, err
		}
		_, err = server.Drain(ctx, s.workload)
		return measured, err
	}
}

func (s script) run(ctx context.Context, destination ...string) (sample, error) {
	output, err := harness.Run(exec.CommandContext(ctx, s.command[0], slices.Concat(s.command[1:], destination)...))
	if err != nil {
		return nil, err
	}
	var took time.Duration
	if _, err := fmt.Sscan(output, &took); err != nil {
		return nil, fmt.Errorf("read the script's result %q: %w", output, err)
	}
	return sample{intakeRate: rate(s.workload.Writes-s.workload.Writes/5, took)}, nil
}
