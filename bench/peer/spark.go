package peer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

// Spark is a local Spark session that runs one streaming query at a time.
type Spark struct {
	jobs    io.Writer
	results *bufio.Reader
}

// StartSpark runs the session until the rig is taken apart.
func StartSpark(ctx context.Context, r *rig.Rig) (*Spark, error) {
	cmd, err := java(ctx, "spark", "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED", "--add-opens=java.base/java.nio=ALL-UNNAMED",
		"--add-opens=java.base/sun.util.calendar=ALL-UNNAMED", "-Djava.io.tmpdir="+r.Dir, "Upsert", r.Kafka)
	if err != nil {
		return nil, err
	}
	cmd.Dir = r.Dir
	cmd.Env = []string{"SPARK_LOCAL_IP=127.0.0.1"}
	jobs, jobsErr := cmd.StdinPipe()
	results, resultsErr := cmd.StdoutPipe()
	if err := errors.Join(jobsErr, resultsErr); err != nil {
		return nil, err
	}
	if _, err := r.Start(cmd); err != nil {
		return nil, err
	}
	return &Spark{jobs: jobs, results: bufio.NewReader(results)}, nil
}

// Drain times a query over a topic that holds the workload. Only reading,
// grouping and upserting count: not the query's start, nor its checkpoint.
func (s *Spark) Drain(_ context.Context, r *rig.Rig, topic string, _ workload.Workload, db rig.Database) (time.Duration, error) {
	address, user, password, err := jdbc(db)
	if err != nil {
		return 0, err
	}
	checkpoint := filepath.Join(r.Dir, "checkpoint")
	if _, err := fmt.Fprintf(s.jobs, "%s\t%s\t%s\t%s\t%s\n", topic, checkpoint, address, user, password); err != nil {
		return 0, err
	}
	var took time.Duration
	if _, err := fmt.Fscanln(s.results, &took); err != nil {
		return 0, fmt.Errorf("read Spark's result: %w", err)
	}
	return took, nil
}
