package database

// A group transaction holds only some of a stream's partitions, so that several can run side by side. While it
// merges and stores rows, it changes nothing that is the whole stream's. It then calls Tx.LockEntry, which locks the
// stream's own row and reads the checkpoint again. From there to the commit, group transactions take turns.

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"mergeq/database/backend"
	"mergeq/table"
)

// ErrGroupBusy means that another transaction holds some of a group's partitions.
var ErrGroupBusy = backend.ErrGroupBusy

// A group is the state of a group transaction.
type group struct {
	session    backend.GroupSession
	partitions []int
	// entryLocked is set by LockEntry. Until then, rejects wait here for their IDs.
	entryLocked bool
	rejects     []Reject
}

// HasGroups reports whether the database can run group transactions.
func (db *DB) HasGroups() bool {
	_, ok := db.engine.(backend.GroupConnector)
	return ok
}

// BeginGroup locks some partitions of a stream, in a database that HasGroups. It keeps out a Tx from Begin, but not
// the transactions of other partitions. If one of its own is held, or Begin holds or awaits the stream, it returns
// ErrGroupBusy. Waiting would let the groups of one locked stream keep the slots and connections that others need.
//
// The Tx may store rows, rejects, dedup entries and new runs of ids. It must call LockEntry before it changes
// the checkpoint, adds an event or commits. The caller must Release it.
func (db *DB) BeginGroup(ctx context.Context, name string, partitions []int) (*Tx, error) {
	connector, ok := db.engine.(backend.GroupConnector)
	if !ok {
		return nil, fmt.Errorf("database: lock some partitions: %w", errors.ErrUnsupported)
	}
	g := &group{partitions: partitions}
	tx, err := db.begin(ctx, name, func(ctx context.Context, name string) (_ backend.Session, err error) {
		g.session, err = connector.BeginGroup(ctx, name, partitions)
		return g.session, err
	})
	if err != nil {
		return nil, err
	}
	tx.group = g
	return tx, nil
}

// RowsAreIndependent reports whether nothing in the database ties a row of the table to any other row,
// so that the order of writes to different keys cannot matter. It is for a group transaction.
func (tx *Tx) RowsAreIndependent(ctx context.Context, t *table.Table) (bool, error) {
	shape := t.Shape
	keyIsTheIndex := len(shape.Unique) == 1 && len(shape.Unique[0]) == len(t.KeyColumns)
	if !keyIsTheIndex {
		return false, nil
	}
	return tx.group.session.RowsAreIndependent(ctx, shape)
}

// LockEntry locks the stream's own row for the rest of a group transaction. It replaces Checkpoint with the one that
// other groups have left, and stores the rejects. It is called once, and not inside Try, whose rollback would drop the lock.
func (tx *Tx) LockEntry(ctx context.Context) error {
	if err := tx.group.session.LockEntry(ctx, tx.Name); err != nil {
		return fmt.Errorf("database: lock the checkpoint: %w", err)
	}
	latest, err := openLedger(ctx, tx.session, tx.Name)
	if err != nil {
		return err
	}
	tx.Entry = latest.Entry
	tx.group.entryLocked = true
	return tx.AddRejects(ctx, tx.group.rejects)
}

// defersRejects reports whether new rejects must wait in g.rejects for LockEntry. g may be nil.
func (g *group) defersRejects() bool { return g != nil && !g.entryLocked }

// savepoint returns a function that drops the rejects which are deferred after this call. g may be nil.
func (g *group) savepoint() (rollBack func()) {
	if g == nil {
		return func() {}
	}
	count := len(g.rejects)
	return func() { g.rejects = g.rejects[:count] }
}

// checkSave refuses a checkpoint that would overwrite another group's. g may be nil.
func (g *group) checkSave(changed []backend.PartitionRow) error {
	if g == nil {
		return nil
	}
	if !g.entryLocked {
		return errors.New("the stream's own row is not locked")
	}
	for _, row := range changed {
		if !slices.Contains(g.partitions, row.Partition) {
			return fmt.Errorf("partition %d is not locked", row.Partition)
		}
	}
	return nil
}
