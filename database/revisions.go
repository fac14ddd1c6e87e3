package database

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
)

// ErrNoRevision means that the database does not know a revision of a table.
var ErrNoRevision = errors.New("the database does not know that one, as can happen after a restore")

// KeepRevision stores a declaration that is being replaced, for the records that it accepted.
func (tx *Tx) KeepRevision(ctx context.Context, d Declaration) error {
	text, err := json.Marshal(d)
	if err != nil {
		return err
	}
	err = tx.exec(ctx, `INSERT INTO own.revisions VALUES ($1, $2, $3)
		ON CONFLICT (table_name, revision) DO UPDATE SET declaration = excluded.declaration`,
		tx.Name, int64(d.Definition.Revision()), string(text))
	if err != nil {
		return fmt.Errorf("database: keep the earlier definition: %w", err)
	}
	return nil
}

// Revision returns a declaration that KeepRevision stored, or ErrNoRevision.
func (db *DB) Revision(ctx context.Context, name string, revision uint64) (Declaration, error) {
	texts, err := list(ctx, db, One[string], "SELECT declaration FROM own.revisions WHERE table_name = $1 AND revision = $2", name, int64(revision))
	if err != nil {
		return Declaration{}, err
	}
	if len(texts) == 0 {
		return Declaration{}, ErrNoRevision
	}
	entry := Entry{Name: name, declaration: texts[0]}
	return entry.Declaration()
}
