package mysql

import (
	"context"
	"fmt"

	"mergeq/database/backend"
	"mergeq/database/standardsql"
)

var _ backend.GroupConnector = (*Engine)(nil)

// BeginGroup implements backend.GroupConnector.
func (e *Engine) BeginGroup(ctx context.Context, stream string, partitions []int) (backend.GroupSession, error) {
	s, err := e.beginWith(ctx, func(s *session) error { return s.lockPartitions(ctx, stream, partitions) })
	if err != nil {
		return nil, err // A nil *session would not be a nil interface.
	}
	return s, nil
}

// lockPartitions shares the stream's fence, and locks the partitions' rows. InnoDB grants a
// row's locks in the order of asking, so the fence is also skipped while a Begin waits for it.
func (s *session) lockPartitions(ctx context.Context, stream string, partitions []int) error {
	fence := "SELECT 1 FROM own.fences WHERE name = ? " + s.flavor.forShare + " SKIP LOCKED"
	if err := s.lockAll(ctx, 1, fence, stream); err != nil {
		return err
	}
	// A scan of the stream's rows would lock those of other groups on its way, so each row is named by its whole key.
	rows := fmt.Sprintf(`SELECT 1 FROM own.partition_checkpoints FORCE INDEX (PRIMARY)
		WHERE table_name = ? AND partition_number IN (%s) FOR UPDATE SKIP LOCKED`, standardsql.NumberList(partitions))
	if err := s.lockAll(ctx, len(partitions), rows, stream); err != nil {
		return err
	}
	s.announced = s.engine.streamUserLock(stream)
	_, err := s.ExecContext(ctx, announce, s.announced)
	return err
}

// lockAll runs a query that skips locked rows, and returns ErrGroupBusy unless it has got them all.
func (s *session) lockAll(ctx context.Context, want int, query, stream string) error {
	locked, err := backend.Collect(ctx, s, backend.ScanValue[int], s.engine.dialect.expand(query), stream)
	if err == nil && len(locked) < want {
		return backend.ErrGroupBusy
	}
	return err
}

// LockEntry implements backend.GroupSession.
func (s *session) LockEntry(ctx context.Context, stream string) error { return s.Lock(ctx, stream) }
