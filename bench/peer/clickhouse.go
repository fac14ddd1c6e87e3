package peer

import (
	"context"
	"encoding/json"
	"path/filepath"
	"time"

	"mergeq/bench/load"
	"mergeq/bench/rig"
)

// ClickHouse is a Python process that has ClickHouse inside it, so its inserts are spared HTTP.
type ClickHouse struct{ worker }

// StartClickHouse runs the process until the rig is taken apart.
func StartClickHouse(ctx context.Context, r *rig.Rig) (*ClickHouse, error) {
	cmd, err := python(ctx, "clickhouse", "rollup.py")
	if err != nil {
		return nil, err
	}
	w, err := startWorker(r, cmd)
	return &ClickHouse{w}, err
}

// RollUp times an insert of each request's body into new tables, and returns a copy of their final rows.
func (c *ClickHouse) RollUp(r *rig.Rig, requests []load.Request, senders int) (time.Duration, rig.Database, error) {
	var batches []byte
	for _, request := range requests {
		batches = append(append(batches, request.Body...), '\n')
	}
	events := filepath.Join(r.Dir, "events.ndjson")
	if err := rig.Save(events, batches); err != nil {
		return 0, rig.Database{}, err
	}
	export := filepath.Join(r.Dir, "export.db")
	job, err := json.Marshal(map[string]any{"events": events, "senders": senders, "data": filepath.Join(r.Dir, "data"), "export": export})
	if err != nil {
		return 0, rig.Database{}, err
	}
	took, err := c.time(string(job))
	if err != nil {
		return 0, rig.Database{}, err
	}
	db, err := r.SQLite(export)
	return took, db, err
}
