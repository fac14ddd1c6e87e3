package postgres

import (
	"context"
	"fmt"

	"github.com/zeebo/xxh3"

	"mergeq/database/backend"
	"mergeq/table"
)

var _ backend.GroupConnector = (*Engine)(nil)

// lockKey returns the number of a stream's advisory lock, which Begin takes alone and BeginGroup in shared mode.
// A row's share lock would not do: its waiters do not queue, so groups could keep a seek out for ever.
// Servers of different releases must agree on the number. It is not negative, so that pg_locks shows it plainly.
func (e *Engine) lockKey(stream string) int64 {
	return int64(xxh3.HashString("mergeq stream\x00"+e.schema+"\x00"+stream) >> 1)
}

// lockPartitions returns how many of some partitions it has locked, which is none unless it can share the stream's lock.
// That also fails while a Begin is waiting for the lock.
const lockPartitions = `SELECT CASE WHEN pg_try_advisory_xact_lock_shared($3::bigint) THEN (SELECT count(*) FROM (
	SELECT FROM own.partition_checkpoints WHERE table_name = $1 AND partition_number = ANY ($2::integer[]) FOR UPDATE SKIP LOCKED
) locked) ELSE 0 END`

// BeginGroup implements backend.GroupConnector.
func (e *Engine) BeginGroup(ctx context.Context, stream string, partitions []int) (backend.GroupSession, error) {
	s, err := e.beginWith(ctx, stream, fmt.Sprintf("SET LOCAL lock_timeout = %d", backend.LockWait.Milliseconds()))
	if err != nil {
		return nil, err
	}
	numbers := make([]int32, len(partitions))
	for i, p := range partitions {
		numbers[i] = int32(p)
	}
	locked, err := backend.ScanValue[int](s.QueryRowContext(ctx, e.dialect.Expand(lockPartitions), stream, numbers, e.lockKey(stream)))
	if err == nil && locked < len(partitions) {
		err = backend.ErrGroupBusy
	}
	if err != nil {
		s.Release()
		return nil, err
	}
	return s, nil
}

// lockEntry waits longer than LockWait, because the commits of several groups may be in line before it.
const lockEntry = `SET LOCAL lock_timeout = '1s'; SELECT FROM own.tables WHERE name = %s FOR UPDATE; SET LOCAL lock_timeout = %d`

// LockEntry implements backend.GroupSession.
func (s *session) LockEntry(ctx context.Context, stream string) error {
	_, err := s.ExecContext(ctx, fmt.Sprintf(s.engine.dialect.Expand(lockEntry), quoteLiteral(stream), backend.LockWait.Milliseconds()))
	return classify(err)
}

// rowsAreIndependent looks at the table and its partitions. A foreign key shows as internal triggers, at both
// its ends. Children by plain inheritance share no index with their parent, so a table with those does not pass.
const rowsAreIndependent = `
	WITH RECURSIVE family (oid) AS (
		SELECT $1::regclass::oid UNION SELECT inhrelid FROM pg_inherits, family WHERE inhparent = family.oid
	)
	SELECT NOT EXISTS (
		SELECT FROM family JOIN pg_class c USING (oid)
		WHERE relrowsecurity OR relhasrules OR relkind NOT IN ('r', 'p') OR (relkind = 'r' AND relhassubclass)
			OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid)
			OR (SELECT count(*) FROM pg_index WHERE indrelid = c.oid AND (indisunique OR indisexclusion)) > 1
	)`

// RowsAreIndependent implements backend.GroupSession.
func (s *session) RowsAreIndependent(ctx context.Context, shape *table.Shape) (bool, error) {
	return backend.ScanValue[bool](s.QueryRowContext(ctx, rowsAreIndependent, shape.QuotedName))
}
