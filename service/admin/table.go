package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"mergeq/database"
	"mergeq/merger"
	"mergeq/table"
)

// A tableChange is the part of a change that is about one table's definition and its target.
// It is the same for a table with its own stream and for one that a shared stream feeds.
type tableChange struct {
	tableRequest

	// stored is the declaration that the table's name has, and resolved is the one to store.
	stored, resolved database.Declaration
	// previous and next are their tables. previous is nil if stored is withdrawn, as a name that was never declared is.
	previous, next *table.Table
	// schemaErr is why previous no longer fits the database, which stops its stream's updates, or nil.
	schemaErr error
	// backlogShape is the database's table that the queued writes go to, as that is now.
	backlogShape *table.Shape
	// newTarget is set if the transaction has created the target.
	newTarget bool
}

// planTable resolves a definition against the database, in which it creates the table or the columns that are missing.
func planTable(ctx context.Context, tx *database.Tx, stored database.Declaration, request tableRequest) (*tableChange, error) {
	if err := checkNameForTable(&stored, &request.definition); err != nil {
		return nil, err
	}
	c := &tableChange{tableRequest: request, stored: stored}
	if !stored.Withdrawn {
		if c.definition.Key == nil {
			c.definition.Key = stored.Definition.Key
		}
		c.definition.InheritDefaultWindow(&stored.Definition)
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
	// If the old target is gone, the queued writes go to the new one. catalog.Revisions reads them by the same rule.
	if c.backlogShape == nil || c.backlogShape.QuotedName == c.resolved.Shape.QuotedName {
		c.backlogShape = c.resolved.Shape
	}
	return c, nil
}

// bindPrevious binds the stored definition, and finds out whether that still fits the database.
// It leaves backlogShape nil if the target is gone.
func (c *tableChange) bindPrevious(ctx context.Context, tx *database.Tx) error {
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
func (c *tableChange) fitsOnlyOldSchema() bool {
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
func (c *tableChange) ensureTarget(ctx context.Context, tx *database.Tx) error {
	shape, err := tx.Describe(ctx, c.definition.Target)
	if errors.Is(err, database.ErrNoTable) {
		if err := checkBeforeCreating(&c.definition); err != nil {
			return err
		}
		c.newTarget = true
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

// checkBeforeCreating binds a definition to the table that would be made for it. Where DDL cannot
// roll back, a mistake would otherwise leave that table in the way of the corrected definition.
func checkBeforeCreating(d *table.Definition) error {
	shape := &table.Shape{QuotedName: d.Target, PrimaryKey: d.Key, Unique: [][]string{d.Key}}
	for _, c := range merger.Rules.WithStateColumns(d).Columns {
		if c.Type == "" {
			return nil // CreateTable says what is missing.
		}
		// The field holds all that its type can, so that only what no database takes is refused.
		shape.Fields = append(shape.Fields, table.Field{Name: c.Name, Type: c.Type, SQL: string(c.Type), HoldsInfinity: true})
	}
	isMissing := func(name string) bool { return shape.Field(name) == nil }
	if len(shape.Fields) == 0 || slices.ContainsFunc(d.Key, isMissing) {
		return nil // CreateTable reports this too.
	}
	_, err := merger.Bind(*d, shape)
	return err
}

// hasTarget reports whether a declaration's target is the database's table of a shape.
func hasTarget(declaration *database.Declaration, shape *table.Shape) bool {
	return declaration.Shape != nil && declaration.Shape.QuotedName == shape.QuotedName
}

// bindNext binds the new definition to its target, which fills in what the definition leaves to the database.
func (c *tableChange) bindNext() error {
	shape := c.resolved.Shape
	shape.KeepSpellings(c.stored.Shape)
	shape.KeepSpellings(c.survey.shape)
	next, err := merger.Bind(c.definition, shape)
	if err != nil {
		return err
	}
	c.next = next
	c.resolved.Definition = next.Definition

	if c.survey.unfitErr != nil && !c.isRoutineRepeat() {
		return c.survey.unfitErr
	}
	if c.options.Limited && hasTarget(&c.stored, shape) {
		return cmp.Or(
			checkSameRules(&c.stored.Definition, &c.resolved.Definition),
			checkSameMapping(&c.stored.Definition, &c.resolved.Definition),
		)
	}
	return nil
}

// isRoutineRepeat reports whether the change is a routine one that declares what is declared already.
// What the rows have come to hold since must not make that fail.
func (c *tableChange) isRoutineRepeat() bool {
	if !c.options.Routine || c.previous == nil {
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
