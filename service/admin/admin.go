// Package admin does what operators ask of a stream.
//
//   - declare.go declares or changes a table or a stream, and prepares the queue for that. change.go has its
//     transaction, table.go resolves a table against the database, and repair.go handles a changed schema.
//   - shared.go has what is particular to a shared stream, which tables join and leave. names.go keeps each
//     name to one stream or table, and limited.go says what a token that is limited to some may not declare.
//     start.go says where a joining table starts, and foreign.go checks a topic that is someone else's.
//   - withdraw.go ends a declaration, and purges what mergeq keeps of the stream.
//   - seek.go moves its offsets, pause.go stops its updates, and trim.go removes applied records.
//   - retry.go and discard.go settle its rejects, and settled.go expires what a shared stream keeps of those.
//   - dedup.go and milestone.go expire its dedup entries.
//
// Each of those changes things only in transactions of the checkpoint.Locker, so none can happen in
// the middle of a batch on any server. The package has no lock of its own. Such a transaction may run
// more than once, and never calls the Updater, which needs the same lock. Long work is split among
// several, so that updates and the application get their turns.
//
// A transaction about a fed table locks its stream's entry first, and then the table's own.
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

// verifyAll is checkpoint.DescribeVerified, but checks the paused partitions too. It also gives the checkpoint an entry
// for each of the log's partitions. The log is valid even if the error is a gap.
func (s *Service) verifyAll(ctx context.Context, stream *catalog.Stream, cp *database.Checkpoint) (checkpoint.Log, error) {
	resumed := checkpoint.Resumed(*cp)
	log, err := checkpoint.DescribeVerified(ctx, s.queue, stream, &resumed)
	cp.Cover(len(log.Partitions))
	return log, err
}
