package admin

import (
	"context"
	"reflect"
	"slices"
	"time"

	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/table"
)

// A change is what one transaction of Declare or DeclareStream would do: it replaces a stream's
// stored declaration with the resolved one. A planFunc makes it, and nothing alters it afterwards.
type change struct {
	options DeclareOptions

	// stored is the declaration that the transaction found, and resolved is the one to store.
	stored, resolved database.Declaration
	// previous and next are their routers. previous is nil if stored is withdrawn, as a name that was never declared is.
	previous, next *table.Router

	// table is the table that is declared. It is nil if the change is to a shared stream's own fields.
	table *tableChange
	// tableName is that table's own entry, if a shared stream feeds it.
	tableName *database.LockedName

	// seeks is the checkpoint's count of seeks.
	seeks int64
	// failing is set if the checkpoint says that the last update failed.
	failing bool
	// entry is the stream's. Once the transaction has committed, it holds the new declaration.
	entry *database.Entry
}

// A planFunc fills in a change's resolved declaration, given the stored one.
type planFunc func(ctx context.Context, tx *database.Tx, c *change) error

// planChange returns the change that a planFunc makes to the transaction's stream.
func planChange(ctx context.Context, tx *database.Tx, options DeclareOptions, plan planFunc) (*change, error) {
	stored, err := tx.Declaration()
	if err != nil {
		return nil, err
	}
	c := &change{
		options: options, stored: stored,
		seeks: tx.Checkpoint.Seeks, failing: tx.Checkpoint.Failure.Message != "", entry: &tx.Entry,
	}
	if err := plan(ctx, tx, c); err != nil {
		return nil, err
	}
	if !stored.Withdrawn {
		c.previous, err = catalog.Bind(&c.stored)
		if err != nil {
			return nil, err
		}
	}
	c.next, err = catalog.Bind(&c.resolved)
	if err != nil {
		return nil, err
	}
	c.resolved.PartitionType, err = c.partitionType()
	if err != nil {
		return nil, err
	}
	if c.changesID() && hasApplied(&tx.Checkpoint) && !options.Force {
		return nil, fault.New(fault.NeedsForce,
			`writes have been counted by the id %q, and under another their copies would count again: `+
				`keep that "id", or change it anyway with force=true`, []string(stored.Settings().ID))
	}
	return c, nil
}

// hasApplied reports whether a stream may have applied a write. Checkpoint.Newest alone cannot tell, since records that
// carry their producers' times do not move it.
func hasApplied(cp *database.Checkpoint) bool {
	hasLast := func(at database.PartitionCheckpoint) bool { return at.Last != nil }
	return !cp.Newest.IsZero() || slices.ContainsFunc(cp.Partitions, hasLast)
}

// isNew reports whether the change declares a stream that was never declared, or was withdrawn.
func (c *change) isNew() bool { return c.previous == nil }

// joins reports whether the change adds a table to a shared stream.
func (c *change) joins() bool { return c.tableName != nil && c.table.previous == nil }

// changesID reports whether the ids that the stream remembers would match no write any more.
func (c *change) changesID() bool {
	before := c.stored.Settings().ID
	return !c.stored.Purged && len(before) > 0 && !slices.Equal(before, c.resolved.Settings().ID)
}

// goesDirect reports whether the change puts a declared stream in direct mode.
func (c *change) goesDirect() bool {
	return !c.isNew() && c.previous.Mode != table.Direct && c.next.Mode == table.Direct
}

// orderMatters reports whether any table's rows will depend on the order of its writes.
func (c *change) orderMatters() bool {
	return slices.ContainsFunc(c.next.Tables, (*table.Table).OrderMatters)
}

// readsAlike reports whether every queued write keeps its meaning.
func (c *change) readsAlike() bool {
	// The declared windows are compared, and not those in force. A table that joins may lengthen the one in force, and
	// that is no reason to apply the backlog before it has joined.
	sameWindow := c.stored.Settings().DedupWindow == c.resolved.Settings().DedupWindow
	return sameWindow && c.previous.ReadsAlike(c.next)
}

// schemaErr returns why the table that is declared no longer fitted the database, or nil.
func (c *change) schemaErr() error {
	if c.table == nil {
		return nil
	}
	return c.table.schemaErr
}

// affectsBacklog reports whether the change could alter how queued writes are read, or in what order they are applied.
func (c *change) affectsBacklog() bool {
	switch {
	case c.isNew(), c.joins():
		return false // The backlog is for the new table too, so it must not be applied first.
	case len(c.previous.Tables) == 0:
		// No update can apply this backlog, and a table that joins will read it by the id that accepted it.
		return !slices.Equal(c.previous.ID, c.next.ID)
	}
	// A stream may be failing at a record whose definition is unknown. Declaring with force has that record read under
	// the new definition, even if the definition has not changed.
	overrules := c.options.Force && c.failing
	return c.goesDirect() || !c.readsAlike() || c.schemaErr() != nil || overrules
}

// clearsFailure reports whether the stream's last failure, if any, no longer applies: the change
// repairs a definition, or the failure was that of a withdrawn stream of the same name.
func (c *change) clearsFailure() bool { return c.schemaErr() != nil || c.isNew() }

// store writes a change to its transaction. It returns checkpoint.ErrRollBack if there is nothing to write.
func (s *Service) store(ctx context.Context, tx *database.Tx, c *change, prepared *preparation) error {
	checkpointChanged := c.adjustCheckpoint(&tx.Checkpoint, prepared)
	if c.stored.Equal(&c.resolved) {
		if checkpointChanged {
			return nil
		}
		return checkpoint.ErrRollBack
	}
	if c.joins() {
		if err := s.join(ctx, tx, c); err != nil {
			return err
		}
	}
	if c.tableName != nil {
		if err := c.tableName.Declare(ctx, c.table.resolved); err != nil {
			return err
		}
	}
	return redeclare(ctx, tx, c.stored, c.resolved)
}

// redeclare replaces a stream's declaration. It keeps the stored one if that has
// another revision, since records that name it may still be queued, or be replayed.
func redeclare(ctx context.Context, tx *database.Tx, stored, next database.Declaration) error {
	if stored.Purged {
		return tx.Declare(next)
	}
	before, err := catalog.RevisionOf(&stored)
	if err != nil {
		return err
	}
	after, err := catalog.RevisionOf(&next)
	if err != nil {
		return err
	}
	if before != after {
		if err := tx.KeepRevision(ctx, before, stored); err != nil {
			return err
		}
	}
	return tx.Declare(next)
}

// adjustCheckpoint makes the checkpoint ready for the new definition, and reports whether that changed it.
func (c *change) adjustCheckpoint(cp *database.Checkpoint, prepared *preparation) bool {
	before := *cp
	before.Partitions = slices.Clone(before.Partitions)
	if c.isNew() {
		cp.Cover(len(prepared.log.Partitions))
		if cp.LogID == "" {
			cp.LogID = prepared.log.ID
			for p, start := range prepared.starts {
				cp.Partitions[p].Offset = start
			}
		}
	}
	if c.clearsFailure() {
		cp.Failure = database.Failure{}
	}
	if cp.Shared && hasApplied(cp) && !slices.Equal(c.stored.Settings().ID, c.resolved.Settings().ID) {
		// A later fill must know which records were deduplicated under the former id.
		for p := range cp.Partitions {
			at := &cp.Partitions[p]
			at.IDSince = database.PlaceRange{To: at.Place()}.EndOffset()
		}
	}
	if prepared.forced {
		cp.Forced = time.Now().UTC()
	}
	if c.options.Force {
		for p := range cp.Partitions {
			cp.Partitions[p].QueuedTo = 0 // Direct writes may now pass those records.
		}
	}
	return !reflect.DeepEqual(before, *cp)
}
