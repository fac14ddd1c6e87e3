package peer

import (
	"context"
	"path/filepath"
	"strings"
	"time"

	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

// Spark is a local Spark session that runs one streaming query at a time.
type Spark struct{ worker }

// StartSpark runs the session until the rig is taken apart.
func StartSpark(ctx context.Context, r *rig.Rig) (*Spark, error) {
	cmd, err := java(ctx, "spark", "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED", "--add-opens=java.base/java.nio=ALL-UNNAMED",
		"--add-opens=java.base/sun.util.calendar=ALL-UNNAMED", "-Djava.io.tmpdir="+r.Dir, "Upsert", r.Kafka)
	if err != nil {
		return nil, err
	}
	cmd.Env = []string{"SPARK_LOCAL_IP=127.0.0.1"}
	w, err := startWorker(r, cmd)
	return &Spark{w}, err
}

// Drain times a query over a topic that holds the workload. Only reading,
// grouping and upserting count: not the query's start, nor its checkpoint.
func (s *Spark) Drain(_ context.Context, r *rig.Rig, topic string, _ workload.Workload, db rig.Database) (time.Duration, error) {
	address, user, password, err := jdbc(db)
	if err != nil {
		return 0, err
	}
	checkpoint := filepath.Join(r.Dir, "checkpoint")
	return s.time(strings.Join([]string{topic, checkpoint, address, user, password}, "\t"))
}
