// Package inspect answers the questions that change nothing.
//
//   - depth.go says how far each stream is behind its queue, and age.go how old its backlog is.
//   - rows.go reads a table's rows, in pages that a cursor links (cursor.go) and that can start after a value
//     (after.go). rejects.go reads its rejects.
//   - records.go reads a range of the log (range.go), and merged.go folds one into rows.
//   - pending.go shows a row as it will be once its queued writes are applied. It observes the database and the
//     log (observe.go), and takes the row's writes from a cache of the stream's backlog (tail.go, tails.go, rowwrites.go).
//
// No read takes a checkpoint's lock, so none holds up an update, and each must allow for an update
// or a trim that overtakes it. Those that fold writes run package apply on a store in memory.
//
// What reads hold together is bounded in two ways. A read reserves the memory of its answer from
// the caller's mempool.Reservation (memory.go), which the caller releases once that has been sent.
// And it holds a slot while it fetches from a back end. slots.go has the order in which those are taken.
package inspect

import (
	"context"
	"sync/atomic"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/dedup"
	"mergeq/service/mempool"
)

// Config is what a Service works with.
type Config struct {
	DB        *database.DB
	Queue     queue.Queue
	Catalog   *catalog.Catalog
	Publisher *checkpoint.Publisher
	// BatchBytes is the memory for folding a row's pending writes.
	BatchBytes int
	DedupCache *dedup.Cache
	// TailMemory lends the streams' tails at most TailBytes in all. With 0, every pending row is read from the log.
	TailMemory *mempool.Pool
	TailBytes  int
}

// A Service is safe for concurrent use.
type Service struct {
	db         *database.DB
	queue      queue.Queue
	catalog    *catalog.Catalog
	publisher  *checkpoint.Publisher
	batchBytes int
	dedupCache *dedup.Cache

	slots        readSlots
	memoryWaiter memoryWaiter
	appendTimes  appendTimeCache
	tails        *tails
	// descriptions counts the descriptions of logs that pending reads have begun.
	descriptions atomic.Int64
}

// New returns a Service.
func New(config Config) *Service {
	return &Service{
		db: config.DB, queue: config.Queue, catalog: config.Catalog, publisher: config.Publisher, batchBytes: config.BatchBytes,
		dedupCache: config.DedupCache, slots: newReadSlots(), memoryWaiter: newMemoryWaiter(),
		tails: newTails(config.TailMemory, config.TailBytes),
	}
}

// Close drops the tails, whose timers would keep them in memory.
func (s *Service) Close() { s.tails.evictUnused() }

// History returns a page of a stream's updates, seeks and other events, newest first.
func (s *Service) History(ctx context.Context, stream *catalog.Stream, query database.HistoryQuery) (database.HistoryPage, error) {
	return s.db.History(ctx, stream.Name, query)
}
