// Package admin does what operators ask of a stream: it declares, changes, withdraws and purges it,
// moves its offsets, pauses it, trims its log, and retries or discards its rejects.
//
// Each of those holds the stream's checkpoint, so none can happen in the middle of a batch on any server.
//
// A record names the revision that accepted it, so a change cannot alter what it means. A change
// still applies the backlog first, since records of format 1 and of other producers name none.
package admin

import (
	"context"
	"log/slog"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/update"
)

// Config is what a Service works with.
type Config struct {
	DB        *database.DB
	Queue     queue.Queue
	Catalog   *catalog.Catalog
	Locker    *checkpoint.Locker
	Publisher *checkpoint.Publisher
	Updater   *update.Updater
	Log       *slog.Logger
}

// A Service is safe for concurrent use, also with those of other servers.
type Service struct {
	db        *database.DB
	queue     queue.Queue
	catalog   *catalog.Catalog
	locker    *checkpoint.Locker
	publisher *checkpoint.Publisher
	updater   *update.Updater
	log       *slog.Logger
}

// New returns a Service.
func New(config Config) *Service {
	return &Service{
		db: config.DB, queue: config.Queue, catalog: config.Catalog,
		locker: config.Locker, publisher: config.Publisher, updater: config.Updater, log: config.Log,
	}
}

// verifyAll is checkpoint.DescribeVerified for paused partitions too, which an update leaves alone.
func (s *Service) verifyAll(ctx context.Context, stream *catalog.Stream, cp *database.Checkpoint) (checkpoint.Log, error) {
	resumed := checkpoint.Resumed(*cp)
	log, err := checkpoint.DescribeVerified(ctx, s.queue, stream, &resumed)
	cp.Cover(len(log.Partitions))
	return log, err
}
