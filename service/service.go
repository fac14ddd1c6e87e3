// Package service assembles mergeq's work from a queue, an offset store and a database.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"mergeq/migrations"
	"mergeq/offsetstore"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/declare"
	"mergeq/service/inspect"
	"mergeq/service/intake"
	"mergeq/service/progress"
	"mergeq/service/schedule"
	"mergeq/service/updater"
	"mergeq/table"
	"mergeq/target"
)

// Config names the back ends. They stay the caller's to close.
type Config struct {
	Namespace string
	Queue     queue.Queue
	Offsets   offsetstore.Store
	DB        *target.DB
	// CatalogCopy, if set, lets the service start while the database is down.
	CatalogCopy catalog.Copy
	Log         *slog.Logger
	// Budget is the size of a batch, or zero for updater.DefaultBudget.
	Budget apply.Budget
	// Observe, if set, hears of every update.
	Observe func(updater.Report, error)
}

// A Service is all that the API can ask for.
type Service struct {
	Catalog *catalog.Catalog
	Declare *declare.Service
	Intake  *intake.Service
	Updater *updater.Updater
	Inspect *inspect.Service

	config     Config
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Start migrates the database, loads the catalog and begins the background work.
func Start(ctx context.Context, config Config) (*Service, error) {
	tables := catalog.New(config.DB, config.Namespace)
	board := &progress.Board{DB: config.DB, Offsets: config.Offsets, Queue: config.Queue, Catalog: tables, Log: config.Log}
	if err := load(ctx, config, board); err != nil {
		return nil, err
	}
	u := updater.New(updater.Config{
		DB: config.DB, Queue: config.Queue, Catalog: tables, Board: board, Log: config.Log,
		Budget: cmp.Or(config.Budget, updater.DefaultBudget), Observe: config.Observe,
	})
	s := &Service{
		Catalog: tables, Updater: u, config: config,
		Declare: &declare.Service{Updater: u}, Intake: &intake.Service{Updater: u}, Inspect: &inspect.Service{Updater: u},
	}
	scheduler := &schedule.Scheduler{Updater: u, Inspect: s.Inspect, Copy: config.CatalogCopy}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.background.Go(func() { scheduler.Run(ctx) })
	return s, nil
}

func load(ctx context.Context, config Config, board *progress.Board) error {
	err := board.Catalog.Refresh(ctx)
	if err == nil {
		// The last run may have died between a commit and the advance.
		if err := board.Repair(ctx); err != nil {
			config.Log.Warn("offsets not checked; depth may lag until they are", "error", err)
		}
		return nil
	}
	if config.CatalogCopy == nil || errors.Is(err, migrations.ErrNewerFormat) {
		return err
	}
	if copyErr := board.Catalog.Restore(ctx, config.CatalogCopy); copyErr != nil {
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
}

// The back ends, as Health names them.
const (
	Queue    = "queue"
	Offsets  = "offsets"
	Database = "database"
)

const healthTimeout = 3 * time.Second

// Health asks each back end whether it works, and returns the answers by name.
func (s *Service) Health(ctx context.Context) map[string]error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	var queueErr, offsetsErr error
	var checks sync.WaitGroup
	checks.Go(func() { queueErr = s.config.Queue.Ping(ctx) })
	checks.Go(func() { offsetsErr = s.config.Offsets.Ping(ctx) })
	_, dbErr := s.config.DB.Revision(ctx)
	checks.Wait()
	return map[string]error{Queue: queueErr, Offsets: offsetsErr, Database: dbErr}
}

// Ready reports whether writes can be taken: by the queue, or else by a table in direct mode.
func (s *Service) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	err := s.config.Queue.Ping(ctx)
	if err != nil && slices.ContainsFunc(s.Catalog.All(), func(t *catalog.Table) bool { return t.Mode == table.Direct }) {
		return nil
	}
	return err
}
