// Package schedule does the work that no request asks for. It has four loops:
//
//   - refreshing the catalog, and saving its copy;
//   - repairing the offset store from the checkpoints;
//   - automatic updates (auto.go);
//   - maintenance: topic settings, trimming, and expiring dedup entries (maintenance.go).
//
// Every server runs all four, and there is no leader. All of the work is safe to do twice, because
// whatever changes a stream holds its checkpoint. Servers only avoid doing it twice.
package schedule

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"mergeq/internal/ctxtime"
	"mergeq/queue"
	"mergeq/service/admin"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/inspect"
	"mergeq/service/update"
)

const repairInterval = 5 * time.Second

// Config is what the background work needs.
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

// Run works until ctx ends.
func Run(ctx context.Context, config Config) {
	refresher := &catalogRefresher{catalog: config.Catalog, copy: config.CatalogCopy}
	auto := newAutoUpdater(config)
	maintainer := newMaintainer(config)

	var loops sync.WaitGroup
	loops.Go(func() { repeat(ctx, config.Log, "refresh the catalog", catalog.RefreshInterval, refresher.tick) })
	loops.Go(func() { repeat(ctx, config.Log, "repair the offsets", repairInterval, config.Publisher.Repair) })
	loops.Go(func() { repeat(ctx, config.Log, "update automatically", autoTick, auto.tick) })
	loops.Go(func() { repeat(ctx, config.Log, "maintain the queue", maintenanceTick, maintainer.tick) })
	loops.Wait()
	auto.running.Wait()
}

// repeat does a task until ctx ends. It logs when the task starts and stops failing, and not in between.
func repeat(ctx context.Context, log *slog.Logger, task string, pause time.Duration, do func(context.Context) error) {
	wasFailing := false
	for ctx.Err() == nil {
		err := do(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !wasFailing:
			log.Warn("background work failed; it will be tried again", "task", task, "error", err)
		case err == nil && wasFailing:
			log.Info("background work recovered", "task", task)
		}
		wasFailing = err != nil
		_ = ctxtime.Sleep(ctx, pause) // The loop's condition sees the error.
	}
}

// copyInterval is how soon a wiped copy of the catalog is back.
const copyInterval = 15 * time.Second

// A catalogRefresher keeps the catalog, and its copy if there is one, up to date.
type catalogRefresher struct {
	catalog *catalog.Catalog
	copy    catalog.Copy
	// savedChanges is Catalog.Changes as of savedAt.
	savedChanges int64
	savedAt      time.Time
}

// tick saves only a catalog that the database has just confirmed.
func (r *catalogRefresher) tick(ctx context.Context) error {
	if err := r.catalog.Refresh(ctx); err != nil {
		return err
	}
	changes := r.catalog.Changes()
	upToDate := changes == r.savedChanges && time.Since(r.savedAt) < copyInterval
	if r.copy == nil || upToDate {
		return nil
	}
	if err := r.catalog.Save(ctx, r.copy); err != nil {
		return err
	}
	r.savedChanges = changes
	r.savedAt = time.Now()
	return nil
}
