package database

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mergeq/table"
)

// Describe reads a table's shape. See Schema.
func (tx *Tx) Describe(ctx context.Context, name string) (*table.Shape, error) {
	return tx.session.Describe(ctx, name)
}

// Describe is Tx.Describe for a moment only. It needs a transaction, because only there does the
// database spell defaults and conditions the same whatever its settings.
func (db *DB) Describe(ctx context.Context, name string) (shape *table.Shape, err error) {
	err = db.readIn(ctx, db.engine.Snapshot, func(ctx context.Context, s Session) error {
		shape, err = s.Describe(ctx, name)
		return err
	})
	return shape, err
}

// Current returns t, bound again if the database's table has changed. The result holds
// until the transaction ends. It wraps table.ErrSchemaChanged if the two no longer fit.
func (tx *Tx) Current(ctx context.Context, t *table.Table) (*table.Table, error) {
	return current(ctx, tx.session, t)
}

// Current is Tx.Current for a moment only. Every read of rows calls it, so it compares the stamp
// outside a transaction. Only a table that has changed needs one, to be described again.
func (db *DB) Current(ctx context.Context, t *table.Table) (bound *table.Table, err error) {
	err = db.read(ctx, func(ctx context.Context, s Session) error {
		bound, err = ifUnchanged(ctx, s, t)
		return err
	})
	if bound != nil || err != nil {
		return bound, err
	}
	err = db.readIn(ctx, db.engine.Snapshot, func(ctx context.Context, s Session) error {
		bound, err = current(ctx, s, t)
		return err
	})
	return bound, err
}

func current(ctx context.Context, s Session, t *table.Table) (*table.Table, error) {
	if bound, err := ifUnchanged(ctx, s, t); bound != nil || err != nil {
		return bound, err
	}
	shape, err := s.Describe(ctx, t.Shape.QuotedName)
	if err != nil {
		return nil, checkFailed(t, err)
	}
	shape.KeepSpellings(t.Shape)
	t, err = t.Rebind(shape)
	if err != nil {
		return nil, err
	}
	return respell(ctx, s, t, true)
}

// ifUnchanged returns t with its current spellings, or nil if the table's schema has changed.
func ifUnchanged(ctx context.Context, s Session, t *table.Table) (*table.Table, error) {
	stamp, err := s.SchemaVersion(ctx, t.Shape)
	if err != nil {
		return nil, checkFailed(t, err)
	}
	if stamp != t.Shape.SchemaVersion {
		return nil, nil
	}
	return respell(ctx, s, t, false)
}

// checkFailed wraps an error from reading t's schema. A table that is gone counts as a change.
func checkFailed(t *table.Table, err error) error {
	if IsGone(err) {
		return fmt.Errorf("%w: %s: %s", table.ErrSchemaChanged, t.Shape.QuotedName, err.Error())
	}
	return fmt.Errorf("database: check %s: %w", t.Shape.QuotedName, err)
}

// IsGone reports whether an error of Describe means that the name is no longer a table's.
func IsGone(err error) bool {
	_, unfit := errors.AsType[*table.DefinitionError](err)
	return unfit || errors.Is(err, ErrNoTable)
}

// CreateTable creates the table that a definition targets, and returns its shape.
func (tx *Tx) CreateTable(ctx context.Context, d *table.Definition) (*table.Shape, error) {
	name, err := tx.session.FullName(ctx, d.Target)
	if err != nil {
		return nil, err
	}
	parts, err := tx.columnClauses(d, d.Columns)
	if err != nil {
		return nil, err
	}
	var key []string
	for _, column := range d.Key {
		if !slices.ContainsFunc(d.Columns, func(c table.ColumnDefinition) bool { return c.Name == column }) {
			return nil, table.Unfit(`the database has no table %s; to create it, list the key's %q in "columns" with its type`, name, column)
		}
		key = append(key, table.Quote(column))
	}
	if len(parts) == 0 {
		return nil, table.Unfit(`the database has no table %s; to create it, list its "columns"`, name)
	}
	if len(key) > 0 {
		parts = append(parts, "PRIMARY KEY ("+strings.Join(key, ", ")+")")
	}
	if err := tx.session.Define(ctx, "CREATE TABLE "+name+" ("+strings.Join(parts, ", ")+")"); err != nil {
		return nil, fmt.Errorf("database: create %s: %w", name, err)
	}
	return tx.Describe(ctx, name)
}

// AddColumns adds the definition's columns that the table lacks, and returns its new shape.
func (tx *Tx) AddColumns(ctx context.Context, d *table.Definition, shape *table.Shape) (*table.Shape, error) {
	missing := slices.DeleteFunc(slices.Clone(d.Columns), func(c table.ColumnDefinition) bool { return shape.Field(c.Name) != nil })
	clauses, err := tx.columnClauses(d, missing)
	if err != nil || len(clauses) == 0 {
		return shape, err
	}
	for _, clause := range clauses {
		if err := tx.session.Define(ctx, "ALTER TABLE "+shape.QuotedName+" ADD COLUMN "+clause); err != nil {
			return nil, fmt.Errorf("database: add a column to %s: %w", shape.QuotedName, err)
		}
	}
	return tx.Describe(ctx, shape.QuotedName)
}

func (tx *Tx) columnClauses(d *table.Definition, columns []table.ColumnDefinition) (clauses []string, err error) {
	for _, c := range columns {
		if c.Type == "" {
			return nil, table.Unfit("the database has no column %q in %s; to create it, give it a type", c.Name, d.Target)
		}
		// Some databases hold such names equal.
		if slices.ContainsFunc(d.Columns, func(o table.ColumnDefinition) bool { return o.Name != c.Name && strings.EqualFold(o.Name, c.Name) }) {
			return nil, table.Unfit("column %q differs from another only in letter case", c.Name)
		}
		clause := table.Quote(c.Name) + " " + tx.session.ColumnType(c.Type)
		if slices.Contains(d.Key, c.Name) {
			clause += " NOT NULL"
		}
		clauses = append(clauses, clause)
	}
	return clauses, nil
}
