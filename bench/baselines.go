package main

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"mergeq/bench/baseline"
	"mergeq/bench/load"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
	"mergeq/test/harness"
)

// The settings at which the handlers ran fastest on two cores. More only queue
// for the locks on the hot rows.
const (
	poolSize                 = 16
	batchedUpsertConnections = 2
)

type baselineCommand struct {
	Listen   string `arg:""`
	Database string `env:"MERGEQ_DATABASE"`
}

func (c *baselineCommand) Run(ctx context.Context) error {
	pool, err := newPool(ctx, c.Database)
	if err != nil {
		return err
	}
	defer pool.Close()
	server := http.Server{Addr: c.Listen, Handler: baseline.Handler(pool)}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return server.ListenAndServe()
}

func newPool(ctx context.Context, url string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.MinConns = poolSize
	config.MaxConns = poolSize
	return pgxpool.NewWithConfig(ctx, config)
}

// upsertHandler commits each request to PostgreSQL.
func upsertHandler(ctx context.Context, r *rig.Rig, w workload.Workload) (endpoint, error) {
	url, db, err := startBaseline(ctx, r, w)
	if err != nil {
		return endpoint{}, err
	}
	return endpoint{
		plan:   load.Plan{URL: url + "/upsert"},
		settle: func(sent workload.Workload) (time.Duration, error) { return 0, sent.Verify(ctx, db.DB) },
	}, nil
}

// emptyHandler only reads the body: no server on chi can be faster.
func emptyHandler(ctx context.Context, r *rig.Rig, w workload.Workload) (endpoint, error) {
	url, _, err := startBaseline(ctx, r, w)
	if err != nil {
		return endpoint{}, err
	}
	return endpoint{
		plan:   load.Plan{URL: url + "/empty"},
		settle: func(workload.Workload) (time.Duration, error) { return 0, nil },
	}, nil
}

// startBaseline runs the handlers in a process of their own, as mergeq is.
func startBaseline(ctx context.Context, r *rig.Rig, w workload.Workload) (url string, db rig.Database, err error) {
	db, err = r.NewDatabase(ctx, w)
	if err != nil {
		return "", db, err
	}
	address, err := harness.FreeAddr()
	if err != nil {
		return "", db, err
	}
	cmd := exec.CommandContext(ctx, os.Args[0], "baseline", address)
	cmd.Env = []string{"MERGEQ_DATABASE=" + db.URL}
	process, err := r.Start(cmd)
	if err != nil {
		return "", db, err
	}
	url = "http://" + address
	return url, db, process.AwaitHTTP(ctx, url+"/readyz")
}

// bareCopy is the fastest way into an empty table.
func bareCopy(w workload.Workload) trial {
	return func(ctx context.Context, r *rig.Rig) (sample, error) {
		db, err := r.NewDatabase(ctx, w)
		if err != nil {
			return nil, err
		}
		took, err := copyInto(ctx, db, w)
		if err != nil {
			return nil, err
		}
		if err := w.Verify(ctx, db.DB); err != nil {
			return nil, err
		}
		return sample{updateRate: rate(w.Writes, took)}, nil
	}
}

// copyInto times a COPY of the workload, which it decodes beforehand.
func copyInto(ctx context.Context, db rig.Database, w workload.Workload) (time.Duration, error) {
	writes, err := decodeWrites(w)
	if err != nil {
		return 0, err
	}
	conn, err := pgx.Connect(ctx, db.URL)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close(ctx) }()
	start := time.Now()
	err = baseline.Copy(ctx, conn, writes)
	return time.Since(start), err
}
