// Package schedule does the work that no request asks for: automatic updates, trimming,
// and keeping each server's view of the catalog and the offsets true.
package schedule

import (
	"context"
	"sync"
	"time"

	"mergeq/service/catalog"
	"mergeq/service/inspect"
	"mergeq/service/updater"
)

const (
	// copyInterval is how soon a wiped copy of the catalog is back.
	copyInterval   = 15 * time.Second
	repairInterval = 5 * time.Second
)

// A Scheduler runs on every server. Those of one installation share the work safely.
type Scheduler struct {
	Updater *updater.Updater
	Inspect *inspect.Service
	// Copy may be nil.
	Copy catalog.Copy

	savedChanges int64
	savedAt      time.Time
}

// Run works until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	var loops sync.WaitGroup
	auto := &autoUpdates{Scheduler: s, turns: map[string]*turn{}}
	retention := &retention{Scheduler: s, due: map[string]*chores{}}
	loops.Go(func() { s.every(ctx, "refresh the catalog", catalog.RefreshInterval, s.refreshCatalog) })
	loops.Go(func() { s.every(ctx, "repair the offsets", repairInterval, s.Updater.Board.Repair) })
	loops.Go(func() { s.every(ctx, "update automatically", autoTick, auto.tick) })
	loops.Go(func() { s.every(ctx, "maintain the queue", retentionTick, retention.tick) })
	loops.Wait()
	auto.running.Wait()
}

// every repeats a task. It logs when the task starts and stops failing, and not in between.
func (s *Scheduler) every(ctx context.Context, task string, interval time.Duration, do func(context.Context) error) {
	for failing := false; ctx.Err() == nil; {
		switch err := do(ctx); {
		case ctx.Err() != nil, failing == (err != nil):
		case failing:
			failing = false
			s.Updater.Log.Info("background work recovered", "task", task)
		default:
			failing = true
			s.Updater.Log.Warn("background work failed; it will be tried again", "task", task, "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
}

// refreshCatalog saves only a catalog that the database has just confirmed.
func (s *Scheduler) refreshCatalog(ctx context.Context) error {
	tables := s.Updater.Catalog
	if err := tables.Refresh(ctx); err != nil || s.Copy == nil {
		return err
	}
	changes := tables.Changes()
	if changes == s.savedChanges && time.Since(s.savedAt) < copyInterval {
		return nil
	}
	if err := tables.Save(ctx, s.Copy); err != nil {
		return err
	}
	s.savedChanges, s.savedAt = changes, time.Now()
	return nil
}
