// Package inspect answers the questions that change nothing.
package inspect

import (
	"context"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
)

// Config is what a Service works with.
type Config struct {
	DB        *database.DB
	Queue     queue.Queue
	Catalog   *catalog.Catalog
	Publisher *checkpoint.Publisher
	// BatchBytes is the memory for folding a row's pending writes.
	BatchBytes int
}

// A Service is safe for concurrent use.
type Service struct {
	db         *database.DB
	queue      queue.Queue
	catalog    *catalog.Catalog
	publisher  *checkpoint.Publisher
	batchBytes int
	// ages holds an age for each partition that has had a backlog.
	ages sync.Map
}

// New returns a Service.
func New(config Config) *Service {
	return &Service{db: config.DB, queue: config.Queue, catalog: config.Catalog, publisher: config.Publisher, batchBytes: config.BatchBytes}
}

// History returns a table's latest updates, seeks and other events, newest first.
func (s *Service) History(ctx context.Context, t *catalog.Stream, limit int) ([]jsontext.Value, error) {
	return s.db.History(ctx, t.Name, limit)
}
