package database

import (
	"context"
	"fmt"

	"mergeq/table"
)

// A Surveyor is a Session whose schema does not say how values are spelled, so that it has to
// look at the rows. Its methods return t.Shape itself if they learn nothing new.
type Surveyor interface {
	// Survey reads every row, and returns t's shape with the spellings of its open columns.
	// It returns a table.DefinitionError if mergeq could not write to the table correctly.
	Survey(ctx context.Context, t *table.Table) (*table.Shape, error)
	// Sample is a Survey of a few rows. Unless all is set, it looks only at the key and at
	// columns of no known spelling. A transaction that writes gets table.ErrSchemaChanged for a mixed key.
	Sample(ctx context.Context, t *table.Table, all bool) (*table.Shape, error)
}

// Survey returns the shape of a definition's target with its spellings, or nil if there is nothing
// to survey. It takes no lock and has no time limit of its own, since the table may be huge.
func (db *DB) Survey(ctx context.Context, d table.Definition, rules table.RuleSet) (*table.Shape, error) {
	if err := db.migrate(ctx); err != nil {
		return nil, fmt.Errorf("database: %w", err)
	}
	s, err := db.engine.Connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("database: %w", err)
	}
	defer s.Release()
	surveyor, ok := s.(Surveyor)
	if !ok {
		return nil, nil
	}
	shape, err := s.Describe(ctx, d.Target)
	var t *table.Table
	if err == nil {
		t, err = table.Bind(d, shape, rules)
	}
	if IsGone(err) {
		return nil, nil // The declaration creates what is missing, or says why it cannot.
	}
	if err != nil {
		return nil, fmt.Errorf("database: check %s: %w", d.Target, err)
	}
	return surveyor.Survey(ctx, t)
}

// respell returns t, bound again if a sample of its rows shows other spellings than it knows.
func respell(ctx context.Context, s Session, t *table.Table, all bool) (*table.Table, error) {
	surveyor, ok := s.(Surveyor)
	if !ok {
		return t, nil
	}
	shape, err := surveyor.Sample(ctx, t, all)
	if err != nil {
		return nil, err
	}
	if shape == t.Shape {
		return t, nil
	}
	return t.Rebind(shape)
}
