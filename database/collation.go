package database

import (
	"context"
	"errors"
	"fmt"

	"mergeq/database/backend"
)

// CollationKeys is a table.CollateFunc on the transaction's own connection.
func (r *Rows) CollationKeys(ctx context.Context, collation string, texts []string) ([]string, error) {
	r.watchdog.noteProgress()
	return r.session.collationKeys(ctx, collation, texts)
}

// CollationKeys is a table.CollateFunc. It takes a connection, so the caller must hold none.
func (db *DB) CollationKeys(ctx context.Context, collation string, texts []string) ([]string, error) {
	return read(ctx, db, db.engine.Connect, func(ctx context.Context, s *session) ([]string, error) {
		return s.collationKeys(ctx, collation, texts)
	})
}

func (s *session) collationKeys(ctx context.Context, collation string, texts []string) ([]string, error) {
	collator, ok := s.Session.(backend.Collator)
	if !ok {
		return nil, fmt.Errorf("database: compare keys under %s: %w", collation, errors.ErrUnsupported)
	}
	keys, err := collator.CollationKeys(ctx, collation, texts)
	if err != nil {
		return nil, fmt.Errorf("database: compare keys under %s: %w", collation, err)
	}
	return keys, nil
}
