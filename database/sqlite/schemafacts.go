package sqlite

import (
	"context"

	"mergeq/database/backend"
)

// schemaFacts is what a statement that changes rows needs to know of the whole file's schema.
type schemaFacts struct {
	// stamp is the version of the schema that the rest was read from.
	stamp string
	// deferredChildren are the tables that have a deferred foreign key.
	deferredChildren []string
	// triggers are the names of each table's triggers, by Shape.QuotedName.
	triggers map[string][]string
	// resolvesConflicts marks the tables that may have an ON CONFLICT clause, likewise.
	resolvesConflicts map[string]bool
}

// refresh reads the facts again if the schema has changed.
func (f *schemaFacts) refresh(ctx context.Context, s *session) error {
	stamp, err := s.SchemaVersion(ctx, nil)
	if err != nil || stamp == f.stamp {
		return err
	}
	fresh := schemaFacts{stamp: stamp}
	fresh.deferredChildren, err = backend.Collect(ctx, s, backend.ScanValue[string],
		"SELECT name FROM sqlite_schema WHERE type = 'table' AND sql LIKE '%initially%deferred%'")
	if err != nil {
		return err
	}
	err = fresh.readConflictFacts(ctx, s)
	if err == nil {
		*f = fresh
	}
	return err
}
