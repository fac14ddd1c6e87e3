package backend

import (
	"context"
	"errors"

	"mergeq/table"
)

// ErrGroupBusy means that another transaction holds some of a group's partitions.
var ErrGroupBusy = errors.New("another transaction holds some of the partitions")

// A GroupConnector is an Engine in which transactions on different partitions of a stream can run side by side.
type GroupConnector interface {
	// BeginGroup is Connector.Begin for some partitions. Its session and one from Begin exclude each other, and a
	// Begin that is waiting goes before any later BeginGroup. It waits for no lock: if Begin holds or awaits
	// the stream, or a partition's row is locked or missing, it returns ErrGroupBusy.
	BeginGroup(ctx context.Context, stream string, partitions []int) (GroupSession, error)
}

// A GroupSession is a transaction that holds some partitions of a stream.
type GroupSession interface {
	Session
	// LockEntry locks the stream's row of "tables". The session then sees all that the previous
	// holder committed. It wraps ErrLocked if that takes far longer than a commit should.
	LockEntry(ctx context.Context, stream string) error
	// RowsAreIndependent reports whether the table has at most one unique index, and nothing else that
	// makes storing a row read or change another: no exclusion constraint, foreign key, trigger, rule or policy.
	RowsAreIndependent(ctx context.Context, shape *table.Shape) (bool, error)
}
