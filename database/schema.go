package database

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"mergeq/database/backend"
	"mergeq/table"
)

// A Link is a foreign key between two tables, each named by its Shape.QuotedName.
type Link = backend.Link

// Links returns the foreign keys from a table and to it.
func (db *DB) Links(ctx context.Context, shape *table.Shape) ([]Link, error) {
	return read(ctx, db, db.engine.Connect, func(ctx context.Context, s *session) ([]Link, error) {
		return s.Links(ctx, shape)
	})
}

// Describe reads the shape of a table, named as users write it in SQL. It returns
// ErrNoTable, or a table.DefinitionError for something that cannot be a target.
func (r *Rows) Describe(ctx context.Context, name string) (*table.Shape, error) {
	return r.session.Describe(ctx, name)
}

// Describe is Rows.Describe without a lock. It takes a snapshot, because only in a transaction
// does the database format defaults and conditions the same whatever its settings.
func (db *DB) Describe(ctx context.Context, name string) (*table.Shape, error) {
	return read(ctx, db, db.engine.Snapshot, func(ctx context.Context, s *session) (*table.Shape, error) {
		return s.Describe(ctx, name)
	})
}

// Current returns t, bound again if the database's table has changed. The result holds
// until the transaction ends. It wraps table.ErrSchemaChanged if the two no longer fit.
func (r *Rows) Current(ctx context.Context, t *table.Table) (*table.Table, error) {
	return r.session.current(ctx, t)
}

// Current is Rows.Current without a lock. Every read of rows calls it, so it compares the schema
// version outside a transaction. Only a table that has changed needs one, to be described again.
func (db *DB) Current(ctx context.Context, t *table.Table) (*table.Table, error) {
	unchanged, err := read(ctx, db, db.engine.Connect, func(ctx context.Context, s *session) (*table.Table, error) {
		return s.ifUnchanged(ctx, t)
	})
	if err != nil || unchanged != nil {
		return unchanged, err
	}
	return read(ctx, db, db.engine.Snapshot, func(ctx context.Context, s *session) (*table.Table, error) {
		return s.current(ctx, t)
	})
}

func (s *session) current(ctx context.Context, t *table.Table) (*table.Table, error) {
	unchanged, err := s.ifUnchanged(ctx, t)
	if err != nil || unchanged != nil {
		return unchanged, err
	}
	shape, err := s.Describe(ctx, t.Shape.QuotedName)
	if err != nil {
		return nil, schemaError(t, err)
	}
	shape.KeepSpellings(t.Shape)
	rebound, err := t.Rebind(shape)
	if err != nil {
		return nil, err
	}
	return s.resample(ctx, rebound, true)
}

// ifUnchanged returns t with its current spellings, or nil if the table's schema has changed.
func (s *session) ifUnchanged(ctx context.Context, t *table.Table) (*table.Table, error) {
	version, err := s.SchemaVersion(ctx, t.Shape)
	if err != nil {
		return nil, schemaError(t, err)
	}
	if version != t.Shape.SchemaVersion {
		return nil, nil
	}
	return s.resample(ctx, t, false)
}

// schemaError wraps an error from reading t's schema. A table that is gone counts as a change.
func schemaError(t *table.Table, err error) error {
	if IsGone(err) {
		return fmt.Errorf("%w: %s: %s", table.ErrSchemaChanged, t.Shape.QuotedName, err.Error())
	}
	return fmt.Errorf("database: check %s: %w", t.Shape.QuotedName, err)
}

// resample returns t, bound again if a sample of its rows shows other spellings than it knows. See backend.Surveyor.
func (s *session) resample(ctx context.Context, t *table.Table, allColumns bool) (*table.Table, error) {
	surveyor, ok := s.Session.(backend.Surveyor)
	if !ok {
		return t, nil
	}
	shape, err := surveyor.Sample(ctx, t, allColumns)
	if err != nil {
		return nil, err
	}
	if shape == t.Shape {
		return t, nil
	}
	return t.Rebind(shape)
}

// Survey reads the rows of a definition's target to learn how they spell times and UUIDs, and
// returns its shape with those spellings. It returns nil if the database has real types for those, or if the
// target does not fit the definition yet. It takes no lock and has no time limit of its own, since the table may be huge.
func (db *DB) Survey(ctx context.Context, d table.Definition, rules table.RuleSet) (*table.Shape, error) {
	if err := db.migrate(ctx); err != nil {
		return nil, fmt.Errorf("database: %w", err)
	}
	s, err := db.engine.Connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("database: %w", err)
	}
	defer s.Release()
	surveyor, ok := s.(backend.Surveyor)
	if !ok {
		return nil, nil
	}
	t, err := bindTarget(ctx, s, d, rules)
	if IsGone(err) {
		return nil, nil // The declaration creates what is missing, or says why it cannot.
	}
	if err != nil {
		return nil, fmt.Errorf("database: check %s: %w", d.Target, err)
	}
	return surveyor.Survey(ctx, t)
}

func bindTarget(ctx context.Context, s backend.Schema, d table.Definition, rules table.RuleSet) (*table.Table, error) {
	shape, err := s.Describe(ctx, d.Target)
	if err != nil {
		return nil, err
	}
	return table.Bind(d, shape, rules)
}

// CreateTable creates the table that a definition targets, and returns its shape.
func (r *Rows) CreateTable(ctx context.Context, d *table.Definition) (*table.Shape, error) {
	name, err := r.session.QuotedName(ctx, d.Target)
	if err != nil {
		return nil, err
	}
	columns, err := newColumns(d, d.Columns)
	if err != nil {
		return nil, err
	}
	for _, key := range d.Key {
		if !slices.ContainsFunc(columns, func(c backend.NewColumn) bool { return c.Name == key }) {
			return nil, table.Unfit(`the database has no table %s; to create it, list the key's %q in "columns" with its type`,
				name, key)
		}
	}
	if len(columns) == 0 {
		return nil, table.Unfit(`the database has no table %s; to create it, list its "columns"`, name)
	}
	if err := r.session.Define(ctx, r.session.sql.CreateTable(name, columns, d.Key)); err != nil {
		return nil, fmt.Errorf("database: create %s: %w", name, err)
	}
	return r.Describe(ctx, name)
}

// AddColumns adds the definition's columns that the table lacks, and returns its new shape.
func (r *Rows) AddColumns(ctx context.Context, d *table.Definition, shape *table.Shape) (*table.Shape, error) {
	exists := func(c table.ColumnDefinition) bool { return shape.Field(c.Name) != nil }
	columns, err := newColumns(d, slices.DeleteFunc(slices.Clone(d.Columns), exists))
	if err != nil || len(columns) == 0 {
		return shape, err
	}
	for _, column := range columns {
		if err := r.session.Define(ctx, r.session.sql.AddColumn(shape.QuotedName, column)); err != nil {
			return nil, fmt.Errorf("database: add a column to %s: %w", shape.QuotedName, err)
		}
	}
	return r.Describe(ctx, shape.QuotedName)
}

// RequireColumns returns a table.DefinitionError if a table lacks any of the columns, which mergeq keeps for itself.
// It gives the statements that add them, for a table that mergeq must not alter.
func (r *Rows) RequireColumns(shape *table.Shape, columns []table.ColumnDefinition) error {
	var statements []string
	for _, c := range columns {
		if shape.Field(c.Name) == nil {
			statements = append(statements, r.session.sql.AddColumn(shape.QuotedName, backend.NewColumn{Name: c.Name, Type: c.Type}))
		}
	}
	if len(statements) == 0 {
		return nil
	}
	return table.Unfit("the table lacks a column for a rule's state: run this, and declare it again: %s;", strings.Join(statements, "; "))
}

// newColumns checks that some of a definition's columns can be created.
func newColumns(d *table.Definition, wanted []table.ColumnDefinition) ([]backend.NewColumn, error) {
	var columns []backend.NewColumn
	for _, c := range wanted {
		if c.Type == "" {
			return nil, table.Unfit("the database has no column %q in %s; to create it, give it a type", c.Name, d.Target)
		}
		// Some databases hold such names equal.
		differsInCase := func(other table.ColumnDefinition) bool {
			return other.Name != c.Name && strings.EqualFold(other.Name, c.Name)
		}
		if slices.ContainsFunc(d.Columns, differsInCase) {
			return nil, table.Unfit("column %q differs from another only in letter case", c.Name)
		}
		columns = append(columns, backend.NewColumn{Name: c.Name, Type: c.Type, IsKey: slices.Contains(d.Key, c.Name)})
	}
	return columns, nil
}
