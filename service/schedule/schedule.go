// Package schedule does the work that no request asks for: automatic updates, trimming,
// and keeping each server's view of the catalog and the offsets true.
package schedule

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"mergeq/queue"
	"mergeq/service/admin"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/inspect"
	"mergeq/service/update"
)

const (
	// copyInterval is how soon a wiped copy of the catalog is back.
	copyInterval   = 15 * time.Second
	repairInterval = 5 * time.Second
)

// Config is what a Scheduler works with.
type Config struct {
	Queue     queue.Queue
	Catalog   *catalog.Catalog
	Locker    *checkpoint.Locker
	Publisher *checkpoint.Publisher
	Updater   *update.Updater
	Inspect   *inspect.Service
	Admin     *admin.Service
	// CatalogCopy may be nil.
	CatalogCopy catalog.Copy
	Log         *slog.Logger
}

// A Scheduler runs on every server. Those of one installation share the work safely.
type Scheduler struct {
	queue       queue.Queue
	catalog     *catalog.Catalog
	locker      *checkpoint.Locker
	publisher   *checkpoint.Publisher
	updater     *update.Updater
	inspect     *inspect.Service
	admin       *admin.Service
	catalogCopy catalog.Copy
	log         *slog.Logger

	savedChanges int64
	savedAt      time.Time
}

// New returns a Scheduler.
func New(config Config) *Scheduler {
	return &Scheduler{
		queue: config.Queue, catalog: config.Catalog, locker: config.Locker, publisher: config.Publisher,
		updater: config.Updater, inspect: config.Inspect, admin: config.Admin, catalogCopy: config.CatalogCopy, log: config.Log,
	}
}

// Run works until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	var loops sync.WaitGroup
	auto := &autoUpdates{Scheduler: s, turns: map[string]*turn{}}
	retention := &retention{Scheduler: s, due: map[string]*chores{}}
	loops.Go(func() { s.every(ctx, "refresh the catalog", catalog.RefreshInterval, s.refreshCatalog) })
	loops.Go(func() { s.every(ctx, "repair the offsets", repairInterval, s.publisher.Repair) })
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
			s.log.Info("background work recovered", "task", task)
		default:
			failing = true
			s.log.Warn("background work failed; it will be tried again", "task", task, "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
}

// refreshCatalog saves only a catalog that the database has just confirmed.
func (s *Scheduler) refreshCatalog(ctx context.Context) error {
	tables := s.catalog
	if err := tables.Refresh(ctx); err != nil || s.catalogCopy == nil {
		return err
	}
	changes := tables.Changes()
	if changes == s.savedChanges && time.Since(s.savedAt) < copyInterval {
		return nil
	}
	if err := tables.Save(ctx, s.catalogCopy); err != nil {
		return err
	}
	s.savedChanges, s.savedAt = changes, time.Now()
	return nil
}
