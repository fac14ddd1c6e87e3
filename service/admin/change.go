package admin

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"mergeq/database"
	"mergeq/merger"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/table"
)

// A change is a definition on its way in. Its first transaction only checks it if the
// queue has work to do first, so that no lock is held during that work.
type change struct {
	definition table.Definition
	options    DeclareOptions

	// surveyed has the spellings of the target's columns, or is nil. unfit is the survey's objection, if any.
	surveyed *table.Shape
	unfit    error

	// previous is nil for a table that is not declared.
	previous, next *table.Table
	// stop is why previous no longer fits the database, or nil. formerShape is its target as that is now.
	stop        error
	formerShape *table.Shape

	// log is the topic of a table that was not declared, once that has been made.
	// seeks is Checkpoint.Seeks from just before. A purge raises it when it deletes the topic.
	log   *checkpoint.Log
	seeks int64
	// drained is set once an update of the backlog has been tried, and forced if force has left some of it.
	drained, forced bool
	// entry is set once the change is made.
	entry *database.Entry
}

// attempt is the change's transaction. It leaves entry nil if the queue has work to do first.
func (c *change) attempt(ctx context.Context, tx *database.Tx) error {
	c.previous, c.stop, c.formerShape, c.entry = nil, nil, nil, nil
	old, err := tx.Declaration()
	if err != nil {
		return err
	}
	d := c.definition
	if !old.Withdrawn {
		if d.Key == nil {
			d.Key = old.Definition.Key
		}
		if err := c.inspectPrevious(ctx, tx, &old, d); err != nil {
			return err
		}
	}
	next, err := c.resolve(ctx, tx, &old, d)
	if err != nil {
		return err
	}
	if c.needsQueueWork(&tx.Checkpoint) {
		c.seeks = tx.Checkpoint.Seeks
		return checkpoint.ErrRollBack
	}

	c.entry = &tx.Entry
	adjusted := c.adjust(&tx.Checkpoint)
	if reflect.DeepEqual(old, next) {
		if adjusted {
			return nil
		}
		return checkpoint.ErrRollBack
	}
	if !old.Purged && old.Definition.Revision() != next.Definition.Revision() {
		if err := tx.KeepRevision(ctx, old); err != nil {
			return err
		}
	}
	return tx.Declare(next)
}

// inspectPrevious binds the definition that d replaces, and finds out whether that still fits the database.
func (c *change) inspectPrevious(ctx context.Context, tx *database.Tx, old *database.Declaration, d table.Definition) (err error) {
	if err := old.Definition.CheckSuccessor(&d); err != nil {
		return err
	}
	c.previous, err = merger.Bind(old.Definition, old.Shape)
	if err != nil {
		return err
	}
	c.formerShape, err = tx.Describe(ctx, old.Shape.QuotedName)
	switch {
	case database.IsGone(err):
		c.stop = fmt.Errorf("%w: %s: %s", table.ErrSchemaChanged, old.Shape.QuotedName, err.Error())
	case err != nil:
		return err
	default:
		_, c.stop = c.previous.Rebind(c.formerShape)
	}
	if c.stop != nil && c.options.Routine && c.predatesStop(old, d) {
		return c.stop
	}
	return nil
}

// predatesStop reports whether d fits the target as it was declared, and not as it is now.
func (c *change) predatesStop(old *database.Declaration, d table.Definition) bool {
	asDeclared, err := merger.Bind(d, old.Shape)
	if err != nil || d.Target != old.Definition.Target {
		return false
	}
	if c.formerShape == nil {
		return true
	}
	_, err = asDeclared.Rebind(c.formerShape)
	return err != nil
}

// resolve binds the definition, after creating what the database lacks.
func (c *change) resolve(ctx context.Context, tx *database.Tx, old *database.Declaration, d table.Definition) (next database.Declaration, err error) {
	next.Shape, err = tx.Describe(ctx, d.Target)
	if err == nil && c.options.Limited {
		err = checkNoWider(old, &d, next.Shape)
	}
	switch {
	case errors.Is(err, database.ErrNoTable):
		next.Created = true
		next.Shape, err = tx.CreateTable(ctx, &d)
	case err == nil && old.Created && old.Shape.QuotedName == next.Shape.QuotedName:
		next.Created = true
		next.Shape, err = tx.AddColumns(ctx, &d, next.Shape)
	}
	if err != nil {
		return next, err
	}
	next.Shape.KeepSpellings(old.Shape)
	next.Shape.KeepSpellings(c.surveyed)
	if c.next, err = merger.Bind(d, next.Shape); err != nil {
		return next, err
	}
	if c.unfit != nil && !c.repeats(old, d) {
		return next, c.unfit
	}
	next.Definition = c.next.Definition
	if c.options.Limited && old.Shape != nil && old.Shape.QuotedName == next.Shape.QuotedName {
		if err := checkSameRules(&old.Definition, &next.Definition); err != nil {
			return next, err
		}
	}
	// Records whose target is gone go to the new one, as the catalog has it.
	if c.formerShape == nil || c.formerShape.QuotedName == next.Shape.QuotedName {
		c.formerShape = next.Shape
	}
	return next, nil
}

// survey reads the target's rows before the transaction, so that no lock is held meanwhile.
// declared is the table as the catalog has it, or nil.
func (c *change) survey(ctx context.Context, db *database.DB, declared *catalog.Stream) (err error) {
	d := c.definition
	if declared != nil && d.Key == nil {
		d.Key = declared.Table.Key
	}
	if declared != nil && c.options.Routine {
		same, err := merger.Bind(d, declared.Table.Shape)
		if err == nil && same.Revision() == declared.Revision {
			return nil // A start does not read the same tables again.
		}
	}
	c.surveyed, err = db.Survey(ctx, d, merger.Rules)
	if _, ok := errors.AsType[*table.DefinitionError](err); ok {
		c.unfit = err
		return nil
	}
	return err
}

// repeats reports whether the change is a routine one that declares what is declared already.
// What the rows have come to hold since must not make that fail.
func (c *change) repeats(old *database.Declaration, d table.Definition) bool {
	if !c.options.Routine || c.previous == nil {
		return false
	}
	// The old shape is the measure, because all_columns also opens the columns that have been added since.
	asDeclared, err := merger.Bind(d, old.Shape)
	revision := old.Definition.Revision()
	return revision == c.next.Revision() || err == nil && revision == asDeclared.Revision()
}

func (c *change) goesDirect() bool {
	return c.previous.Mode != table.Direct && c.next.Mode == table.Direct
}

// needsQueueWork reports whether a topic must be made or a backlog applied before the change can commit.
func (c *change) needsQueueWork(cp *database.Checkpoint) bool {
	if c.previous == nil {
		return c.log == nil || c.seeks != cp.Seeks
	}
	if c.drained {
		return false
	}
	// With force, even the same definition overrules records that no update can read.
	overrules := c.options.Force && cp.Failure.Message != ""
	return c.goesDirect() || !c.previous.ReadsAlike(c.next) || c.stop != nil || overrules
}

// clearsFailure reports whether the table's last failure, if any, no longer applies: the change
// lifts a stop, or the failure was that of a withdrawn table of the same name.
func (c *change) clearsFailure() bool { return c.stop != nil || c.previous == nil }

// adjust makes the checkpoint ready for the new definition, and reports whether that changed it.
func (c *change) adjust(cp *database.Checkpoint) bool {
	before := *cp
	before.Partitions = slices.Clone(before.Partitions)
	if c.previous == nil {
		cp.Cover(len(c.log.Partitions))
		if cp.LogID == "" {
			cp.LogID = c.log.ID
		}
	}
	if c.clearsFailure() {
		cp.Failure = database.Failure{}
	}
	if c.forced {
		cp.Forced = time.Now().UTC()
	}
	if c.options.Force {
		for p := range cp.Partitions {
			cp.Partitions[p].QueuedTo = 0 // Direct writes may now pass those records.
		}
	}
	return !reflect.DeepEqual(before, *cp)
}
