// Package offsetstore defines the store of per-table offsets that depth is read from.
//
// The store is a copy of the checkpoints in the database. It may be wiped, stale or
// ahead at any time, so values are overwritten whole and a missing table never means 0.
//
// Packages memory and redis implement Store, and package offsetstoretest checks each of them against its contract.
package offsetstore

import (
	"context"
	"time"
)

// A Partition is how far one partition has been applied.
type Partition struct {
	Offset int64
	Paused bool
	// Fill counts the records before Offset that some table has still to be filled with.
	Fill int64
}

// Progress is a table's checkpoint, as far as dashboards need it.
type Progress struct {
	// LogID is the log that the offsets belong to.
	LogID      string
	Partitions []Partition
	// Rejects counts the writes that are set aside.
	Rejects int64
	// LastSuccess is zero before the first update. It is kept to the microsecond.
	LastSuccess time.Time
}

// A Failure is why a table's last update failed. The zero Failure means that it did not.
type Failure struct {
	Message string
	// Gap is set when the log no longer matches the checkpoint.
	Gap bool
}

// A State is all that the store knows of a table.
type State struct {
	// Progress is nil when the store does not have it.
	Progress *Progress
	Failure  Failure
}

// A Store keeps a State per table. Its methods are safe for concurrent use, and give
// up within about a second on a back end that does not answer.
type Store interface {
	// Get returns a State for each table, in a number of round trips that does not grow with them.
	Get(ctx context.Context, tables ...string) ([]State, error)
	// SetProgress replaces a table's progress atomically, and leaves its failure alone.
	SetProgress(ctx context.Context, table string, progress Progress) error
	// SetFailure replaces a table's failure, and leaves its progress alone.
	SetFailure(ctx context.Context, table string, failure Failure) error
	// Ping reports whether the store answers.
	Ping(ctx context.Context) error
	// Close releases the store's connections.
	Close() error
}
