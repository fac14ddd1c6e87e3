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
	"mergeq/service/checkpoint"
	"mergeq/table"
)

// A change is what one transaction of Declare would do: it replaces the stored declaration with
// the resolved one. planChange makes it, and nothing alters it afterwards.
type change struct {
	declareRequest

	// stored is the declaration that the transaction found, and resolved is the one to store.
	stored, resolved database.Declaration
	// previous and next are their tables. previous is nil if stored is withdrawn, as a name that was never declared is.
	previous, next *table.Table
	// schemaErr is why previous no longer fits the database, which stops its updates, or nil.
	schemaErr error
	// backlogShape is the database's table that the queued writes go to, as that is now.
	backlogShape *table.Shape

	// seeks is the checkpoint's count of seeks.
	seeks int64
	// failing is set if the checkpoint says that the last update failed.
	failing bool
	// entry is the transaction's. Once that has committed, it holds the new declaration.
	entry *database.Entry
}

// planChange resolves a definition against the database, in which it creates the table or the columns that are missing.
func planChange(ctx context.Context, tx *database.Tx, request declareRequest) (*change, error) {
	stored, err := tx.Declaration()
	if err != nil {
		return nil, err
	}
	c := &change{
		declareRequest: request, stored: stored,
		seeks: tx.Checkpoint.Seeks, failing: tx.Checkpoint.Failure.Message != "", entry: &tx.Entry,
	}
	if !stored.Withdrawn {
		if c.definition.Key == nil {
			c.definition.Key = stored.Definition.Key
		}
		if err := stored.Definition.CheckSuccessor(&c.definition); err != nil {
			return nil, err
		}
		if err := c.bindPrevious(ctx, tx); err != nil {
			return nil, err
		}
	}
	if c.schemaErr != nil && c.options.Routine && c.fitsOnlyOldSchema() {
		return nil, c.schemaErr
	}

	if err := c.ensureTarget(ctx, tx); err != nil {
		return nil, err
	}
	if err := c.bindNext(); err != nil {
		return nil, err
	}
	// Records whose target is gone go to the new one, as the catalog has it.
	if c.backlogShape == nil || c.backlogShape.QuotedName == c.resolved.Shape.QuotedName {
		c.backlogShape = c.resolved.Shape
	}
	return c, nil
}

// bindPrevious binds the stored definition, and finds out whether that still fits the database.
// It leaves backlogShape nil if the target is gone.
func (c *change) bindPrevious(ctx context.Context, tx *database.Tx) error {
	previous, err := merger.Bind(c.stored.Definition, c.stored.Shape)
	if err != nil {
		return err
	}
	c.previous = previous

	target := c.stored.Shape.QuotedName
	shape, err := tx.Describe(ctx, target)
	if database.IsGone(err) {
		c.schemaErr = fmt.Errorf("%w: %s: %s", table.ErrSchemaChanged, target, err.Error())
		return nil
	}
	if err != nil {
		return err
	}
	c.backlogShape = shape
	_, c.schemaErr = previous.Rebind(shape)
	return nil
}

// fitsOnlyOldSchema reports whether the new definition fits the target as it was declared, and not as it is now.
func (c *change) fitsOnlyOldSchema() bool {
	asDeclared, err := merger.Bind(c.definition, c.stored.Shape)
	if err != nil || c.definition.Target != c.stored.Definition.Target {
		return false
	}
	if c.backlogShape == nil {
		return true
	}
	_, err = asDeclared.Rebind(c.backlogShape)
	return err != nil
}

// ensureTarget finds the shape of the new definition's target. It creates a
// target that is missing, and adds missing columns to one that mergeq created.
func (c *change) ensureTarget(ctx context.Context, tx *database.Tx) error {
	shape, err := tx.Describe(ctx, c.definition.Target)
	if errors.Is(err, database.ErrNoTable) {
		c.resolved.Created = true
		c.resolved.Shape, err = tx.CreateTable(ctx, merger.Rules.WithStateColumns(&c.definition))
		return err
	}
	if err != nil {
		return err
	}

	if c.options.Limited {
		if err := checkNoWider(&c.stored, &c.definition, shape); err != nil {
			return err
		}
	}
	if c.stored.Created && hasTarget(&c.stored, shape) {
		c.resolved.Created = true
		c.resolved.Shape, err = tx.AddColumns(ctx, merger.Rules.WithStateColumns(&c.definition), shape)
		return err
	}
	c.resolved.Shape = shape
	return tx.RequireColumns(shape, merger.Rules.StateColumns(&c.definition))
}

// hasTarget reports whether a declaration's target is the database's table of a shape.
func hasTarget(declaration *database.Declaration, shape *table.Shape) bool {
	return declaration.Shape != nil && declaration.Shape.QuotedName == shape.QuotedName
}

// bindNext binds the new definition to its target, which fills in what the definition leaves to the database.
func (c *change) bindNext() error {
	shape := c.resolved.Shape
	shape.KeepSpellings(c.stored.Shape)
	shape.KeepSpellings(c.survey.shape)
	next, err := merger.Bind(c.definition, shape)
	if err != nil {
		return err
	}
	c.next = next
	c.resolved.Definition = next.Definition

	if c.survey.objection != nil && !c.isRoutineRepeat() {
		return c.survey.objection
	}
	if c.options.Limited && hasTarget(&c.stored, shape) {
		return checkSameRules(&c.stored.Definition, &c.resolved.Definition)
	}
	return nil
}

// isRoutineRepeat reports whether the change is a routine one that declares what is declared already.
// What the rows have come to hold since must not make that fail.
func (c *change) isRoutineRepeat() bool {
	if !c.options.Routine || c.isNew() {
		return false
	}
	revision := c.stored.Definition.Revision()
	if revision == c.next.Revision() {
		return true
	}
	// With all_columns, the same definition now also opens the columns that have been added since.
	asDeclared, err := merger.Bind(c.definition, c.stored.Shape)
	return err == nil && revision == asDeclared.Revision()
}

// isNew reports whether the change declares a table that was never declared, or was withdrawn.
func (c *change) isNew() bool { return c.previous == nil }

// goesDirect reports whether the change puts a declared table in direct mode.
func (c *change) goesDirect() bool {
	return !c.isNew() && c.previous.Mode != table.Direct && c.next.Mode == table.Direct
}

// affectsBacklog reports whether the change could alter how queued writes are read, or in what order they are applied.
func (c *change) affectsBacklog() bool {
	if c.isNew() {
		return false
	}
	// With force, even the same definition overrules records that no update can read.
	overrules := c.options.Force && c.failing
	return c.goesDirect() || !c.previous.ReadsAlike(c.next) || c.schemaErr != nil || overrules
}

// clearsFailure reports whether the stream's last failure, if any, no longer applies: the change
// repairs the definition, or the failure was that of a withdrawn table of the same name.
func (c *change) clearsFailure() bool { return c.schemaErr != nil || c.isNew() }

// store writes the change to its transaction. It returns checkpoint.ErrRollBack if there is nothing to write.
func (c *change) store(ctx context.Context, tx *database.Tx, prepared *preparation) error {
	checkpointChanged := c.adjustCheckpoint(&tx.Checkpoint, prepared)
	if reflect.DeepEqual(c.stored, c.resolved) {
		if checkpointChanged {
			return nil
		}
		return checkpoint.ErrRollBack
	}
	// Records that name the old revision may still be queued, or be replayed.
	if !c.stored.Purged && c.stored.Definition.Revision() != c.resolved.Definition.Revision() {
		if err := tx.KeepRevision(ctx, c.stored.Definition.Revision(), c.stored); err != nil {
			return err
		}
	}
	return tx.Declare(c.resolved)
}

// adjustCheckpoint makes the checkpoint ready for the new definition, and reports whether that changed it.
func (c *change) adjustCheckpoint(cp *database.Checkpoint, prepared *preparation) bool {
	before := *cp
	before.Partitions = slices.Clone(before.Partitions)
	if c.isNew() {
		cp.Cover(len(prepared.log.Partitions))
		if cp.LogID == "" {
			cp.LogID = prepared.log.ID
		}
	}
	if c.clearsFailure() {
		cp.Failure = database.Failure{}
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
