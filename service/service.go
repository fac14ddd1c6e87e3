// Package service assembles mergeq's work from a queue, an offset store and a database.
// Each package under it does one job, and Start gives each what it needs.
//
// To follow a write, read intake, which queues it, then update, which drains the queue in batches, and then
// apply, which is the work of one batch. Package checkpoint has the transaction around a batch, and the order of locks.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"mergeq/database"
	"mergeq/migrations"
	"mergeq/offsetstore"
	"mergeq/queue"
	"mergeq/service/admin"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/inspect"
	"mergeq/service/intake"
	"mergeq/service/mempool"
	"mergeq/service/pairing"
	"mergeq/service/schedule"
	"mergeq/service/update"
)

// Config names the back ends. They stay the caller's to close.
type Config struct {
	Namespace string
	Queue     queue.Queue
	Offsets   offsetstore.Store
	DB        *database.DB
	// Site is where this server finds the queue and the database.
	Site pairing.Site
	// CatalogCopy, if set, lets the service start while the database is down.
	CatalogCopy catalog.Copy
	Log         *slog.Logger
	// Budget is the size of a batch, or zero for update.DefaultBudget.
	Budget apply.Budget
	// Parallelism says when partitions update side by side.
	Parallelism update.Parallelism
	// Observe, if set, hears of every update.
	Observe func(update.Report, error)
}

func (c Config) pairing() pairing.Config {
	return pairing.Config{Namespace: c.Namespace, Site: c.Site, Queue: c.Queue, DB: c.DB, Log: c.Log}
}

// Adopt makes the queue and the database belong together, and so stops their former owner.
func Adopt(ctx context.Context, config Config) (pairing.Adoption, error) {
	return pairing.Adopt(ctx, config.pairing())
}

// answerBytes is the reads' share of the server's memory.
const answerBytes = 160 << 20

// A Service is all that the API can ask for.
type Service struct {
	Catalog *catalog.Catalog
	Admin   *admin.Service
	Intake  *intake.Service
	Updater *update.Updater
	Inspect *inspect.Service
	// AnswerMemory is what all reads and their answers may hold together. The cache
	// for pending reads borrows from it, so that it can take nothing from updates.
	AnswerMemory *mempool.Pool

	config     Config
	monitor    *pairing.Monitor
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Start migrates the database, loads the catalog and begins the background work.
// It returns pairing.ErrRefused if the queue and the database do not belong together.
func Start(ctx context.Context, config Config) (*Service, error) {
	// From here on, every service reaches these back ends through the monitor, which withholds them unless they belong together.
	monitor := pairing.New(config.pairing())
	config.Queue = queue.Confine(monitor.Queue(), config.Namespace+".")
	config.Offsets = monitor.Offsets(config.Offsets)
	config.CatalogCopy = monitor.CatalogCopy(config.CatalogCopy)

	db, log := config.DB, config.Log
	budget := cmp.Or(config.Budget, update.DefaultBudget)

	streams := catalog.New(db, config.Namespace)
	publisher := checkpoint.NewPublisher(checkpoint.PublisherConfig{
		DB: db, Offsets: config.Offsets, Queue: config.Queue, Catalog: streams, Log: log,
	})
	if err := load(ctx, config, monitor, streams, publisher); err != nil {
		return nil, err
	}
	locker := checkpoint.NewLocker(checkpoint.LockerConfig{DB: db, Catalog: streams, Publisher: publisher, Guard: monitor.Guard, Log: log})

	s := &Service{Catalog: streams, AnswerMemory: mempool.New(answerBytes), config: config, monitor: monitor}
	s.Updater = update.New(update.Config{
		DB: db, Queue: config.Queue, Catalog: streams, Locker: locker, Publisher: publisher, Log: log,
		Budget: budget, Parallelism: config.Parallelism, Observe: config.Observe,
	})
	s.Intake = intake.New(intake.Config{DB: db, Queue: config.Queue, Catalog: streams, Publisher: publisher, Updater: s.Updater})
	s.Inspect = inspect.New(inspect.Config{
		DB: db, Queue: config.Queue, Catalog: streams, Publisher: publisher, BatchBytes: budget.Bytes, DedupCache: s.Updater.DedupCache(),
		TailMemory: s.AnswerMemory, TailBytes: inspect.DefaultTailBytes,
	})
	s.Admin = admin.New(admin.Config{
		DB: db, Queue: config.Queue, Catalog: streams, Locker: locker, Publisher: publisher, Updater: s.Updater, Log: log,
	})
	background := schedule.Config{
		Queue: config.Queue, Catalog: streams, Locker: locker, Publisher: publisher,
		Updater: s.Updater, Inspect: s.Inspect, Admin: s.Admin, CatalogCopy: config.CatalogCopy, Log: log,
	}

	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.background.Go(func() { monitor.Run(ctx) })
	s.background.Go(func() { schedule.Run(ctx, background) })
	return s, nil
}

// load fills the catalog, checks the pairing, and corrects the offset store.
func load(ctx context.Context, config Config, monitor *pairing.Monitor, streams *catalog.Catalog, publisher *checkpoint.Publisher) error {
	if err := streams.Refresh(ctx); err != nil {
		if err := restoreCatalog(ctx, config, streams, err); err != nil {
			return err
		}
		return monitor.Start(ctx)
	}
	if err := monitor.Start(ctx); err != nil {
		return err
	}
	// The last run may have died between a commit and publishing its offsets.
	if err := publisher.Repair(ctx); err != nil {
		config.Log.Warn("offsets not checked; depth may lag until they are", "error", err)
	}
	return nil
}

// restoreCatalog falls back on the copy of the catalog, after the database failed with err.
func restoreCatalog(ctx context.Context, config Config, streams *catalog.Catalog, err error) error {
	if config.CatalogCopy == nil || errors.Is(err, migrations.ErrNewerFormat) {
		return err
	}
	if copyErr := streams.Restore(ctx, config.CatalogCopy); copyErr != nil {
		return fmt.Errorf("%w (and the server cannot start without it: %w)", err, copyErr)
	}
	config.Log.Warn("the database is down; taking writes with a copy of the catalog", "error", err)
	return nil
}

// Close ends the background work and the updates that are still running.
func (s *Service) Close() {
	s.stop()
	s.background.Wait()
	s.Updater.Close()
	s.Inspect.Close()
	s.monitor.Stop(context.Background())
}
