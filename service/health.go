package service

import (
	"context"
	"slices"
	"sync"
	"time"

	"mergeq/service/catalog"
	"mergeq/table"
)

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
	_, dbErr := s.config.DB.Generation(ctx)
	checks.Wait()
	return map[string]error{Queue: queueErr, Offsets: offsetsErr, Database: dbErr}
}

// Ready reports whether writes can be taken: by the queue, or else by a table in direct mode.
func (s *Service) Ready(ctx context.Context) error {
	if err := s.monitor.Guard(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	isDirect := func(stream *catalog.Stream) bool { return stream.Mode == table.Direct }
	err := s.config.Queue.Ping(ctx)
	if err != nil && slices.ContainsFunc(s.Catalog.All(), isDirect) {
		return nil
	}
	return err
}
